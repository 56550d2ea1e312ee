import * as s from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { ReferenceDevice } from './device.js';
import { runCompiled } from './testing/cases.js';

const x = s.parameter({ shape: [2], dtype: 'float32' });
/** Three steps that cannot fuse, and so two buffers in the arena. */
const graph = { parameters: [x], outputs: [s.scan('sum', s.scan('sum', s.scan('sum', x, 0), 0), 0)] };

function runAltered(alter) {
  const device = new ReferenceDevice();
  const load = device.load.bind(device);
  device.load = (program) => load({ ...program, ...alter(program) });
  return [...runCompiled(device, graph, [Float32Array.of(1, 2)])[0]];
}

describe('the reference device is strict', () => {
  test('a sound program is right', () => {
    expect(runAltered(() => ({}))).toEqual([1, 5]);
  });

  test.each([0, 4])('buffers that overlap from byte %i give NaN', (offset) => {
    const moved = (buffer) => (buffer.place.offset > 0 ? { ...buffer, place: { kind: 'arena', offset } } : buffer);
    expect(runAltered(({ buffers }) => ({ buffers: buffers.map(moved) }))).toContainEqual(NaN);
  });

  test('a read of what is not written yet gives NaN', () => {
    expect(runAltered(({ steps }) => ({ steps: [steps[1], steps[0], steps[2]] }))).toEqual([NaN, NaN]);
  });

  test('new and freed memory holds NaN', () => {
    const device = new ReferenceDevice();
    const [buffer, into] = [device.allocate(4), new Float32Array(1)];
    device.download(buffer, s.bytesOf(into));
    expect([into[0], device.memory().used]).toEqual([NaN, 4]);
    device.upload(buffer, s.bytesOf(Float32Array.of(1)));
    device.free(buffer);
    device.download(buffer, s.bytesOf(into));
    expect([into[0], device.memory().used]).toEqual([NaN, 0]);
  });

  test('a second free, a read past the end and a hopeless allocation are errors', () => {
    const device = new ReferenceDevice();
    const buffer = device.allocate(4);
    expect(() => device.download(buffer, new Uint8Array(5))).toThrow('5 bytes cannot be read from a buffer of 4');
    device.free(buffer);
    expect(() => device.free(buffer)).toThrow('freed twice');
    expect(() => device.allocate(2 ** 53)).toThrow(expect.objectContaining({ code: 'OUT_OF_MEMORY' }));
  });

  test('the guard bytes catch a write past an output', () => {
    const widened = (buffer) => (buffer.place.kind === 'output' ? { ...buffer, capacity: 12 } : buffer);
    expect(() => runAltered(({ buffers }) => ({ buffers: buffers.map(widened) }))).toThrow('byte 8 was written');
  });
});
