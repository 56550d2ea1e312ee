import { describe, expect, test, vi } from 'vitest';
import { DEVICES, deviceOver } from '../testing/devices.js';
import { hostAddon } from '../testing/host-addon.js';

const BYTES = 4 << 20;

test('an upload skips the queue only into a buffer whose last reader has ended', async () => {
  const addon = hostAddon();
  const ended = new Set();
  let events = 0;
  Object.assign(addon, { recordEvent: () => ++events, isEventDone: (_, event) => ended.has(event) });
  const uploads = vi.spyOn(addon, 'uploadAndMark');
  const device = deviceOver(addon);
  async function upload() {
    const buffer = device.allocate(BYTES, true);
    await device.uploadAsync(buffer, new Uint8Array(BYTES));
    device.free(buffer);
    return [buffer.address, uploads.mock.lastCall[3]];
  }
  const [first, second] = [await upload(), await upload()];
  expect([first[1], second[1], first[0] === second[0]]).toEqual([false, false, false]);
  ended.add(1);
  expect(await upload()).toEqual([first[0], true]);
  expect((await upload())[1]).toBe(false);

  // Once a buffer has served anything else, its old event says nothing.
  for (let event = 0; event <= events; event++) ended.add(event);
  for (const buffer of [0, 1, 2].map(() => device.allocate(BYTES))) device.free(buffer);
  expect((await upload())[1]).toBe(false);

  for (let i = 0; i < 20; i++) await upload();
  expect(device.memory().reserved).toBeLessThanOrEqual(11 * BYTES);
});

describe.each(DEVICES)('on the $where', ({ open }) => {
  test('downloads that overlap each give the bytes of the moment at which they began', async () => {
    const device = open();
    const buffer = device.allocate(BYTES);
    const results = [1, 2, 3, 4].map(() => new Uint8Array(BYTES));
    const reads = results.map((into, i) => {
      device.upload(buffer, new Uint8Array(BYTES).fill(1 + i));
      return device.downloadAsync(buffer, into);
    });
    device.free(buffer);
    await Promise.all(reads);
    expect(results.map((into) => [...new Set(into)])).toEqual([[1], [2], [3], [4]]);
  });
});
