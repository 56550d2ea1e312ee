import { expect, test, vi } from 'vitest';
import { hostDevice } from '../testing/devices.js';
import { allocatorFor, CHUNK } from './allocators.js';

const MIB = 2 ** 20;
const withoutPools = () => hostDevice({ memory: 512 * MIB, emulate: ['no-pools'] });

test('without pools, blocks never overlap, seldom reach the driver, and all go back to it', () => {
  const { gpu } = withoutPools().context;
  const [allocator, allocate, live] = [allocatorFor(gpu), vi.spyOn(gpu.addon, 'allocate'), []];
  let seed = 1;
  const below = (limit) => {
    seed = (seed * 48271) % 2147483647;
    return seed % limit;
  };
  for (let i = 0; i < 3000; i++) {
    if (live.length > below(60)) allocator.free(live.splice(below(live.length), 1)[0].start);
    const bytes = 1 + below(2 ** (8 + below(17)));
    const start = allocator.allocate(bytes);
    expect(start > 0 && start % 256 === 0).toBe(true);
    expect(live.some((other) => other.start < start + bytes && start < other.end)).toBe(false);
    live.push({ start, end: start + bytes });
  }
  expect(allocate.mock.calls.length).toBeLessThan(10);
  for (const { start } of live.splice(1)) allocator.free(start);
  allocator.trim(0);
  expect(gpu.addon.reserved()).toBe(CHUNK);
  allocator.free(live[0].start);
  allocator.trim(0);
  expect(gpu.addon.reserved()).toBe(0);
});

test('without pools, memory that was taken at once serves all requests, and the limit holds', () => {
  const device = withoutPools();
  device.configure({ memoryLimit: 128 * MIB, allocation: 'at-once' });
  const allocate = vi.spyOn(device.context.gpu.addon, 'allocate');
  for (const size of [64, 32, 8]) device.allocate(size * MIB);
  expect([device.memory().reserved, allocate.mock.calls]).toEqual([128 * MIB, []]);
  expect(() => device.allocate(32 * MIB)).toThrow(expect.objectContaining({ code: 'OUT_OF_MEMORY' }));
});
