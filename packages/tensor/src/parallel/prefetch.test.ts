import { setImmediate as turn } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import * as sn from '../index.js';
import { list, settledMemory } from '../testing/values.js';

/** Large enough to be uploaded on another thread. */
const LENGTH = 600_000;

/** Gives one array again and again, filled with the item's number. */
function* counting(log, count = Infinity) {
  const data = new Float32Array(LENGTH);
  try {
    for (log.read = 0; log.read < count; )
      yield { x: { data: data.fill(log.read), shape: [2, LENGTH / 2] }, n: log.read++ };
  } finally {
    log.closed = true;
  }
}

async function until(condition) {
  while (!condition()) await turn();
}

describe('prefetch', () => {
  it('keeps the order, although the source reuses its array', async () => {
    const seen = [];
    for await (const { x, n } of sn.prefetch(counting({}, 5))) {
      const data = await x.data();
      seen.push([n, data[0], data[LENGTH - 1], x.shape[0]]);
      x.dispose();
    }
    expect(seen).toEqual([0, 1, 2, 3, 4].map((n) => [n, n, n, 2]));
  });

  it('reads ahead as far as its depth, and frees the unread when the loop breaks', async () => {
    const before = await settledMemory();
    const log = {};
    for await (const { x } of sn.prefetch(counting(log), { depth: 3 })) {
      await until(() => log.read >= 4);
      await settledMemory();
      expect(log.read).toBe(4);
      x.dispose();
      break;
    }
    expect(log.closed).toBe(true);
    expect(sn.stats().memory.used).toBe(before);
  });

  it('does not wait at a break for a source that has stalled, and closes it later', async () => {
    const log = {};
    async function* stalling() {
      try {
        yield new Int32Array([1]);
        await new Promise((resolve) => (log.resume = resolve));
        yield new Int32Array([2]);
      } finally {
        log.closed = true;
      }
    }
    for await (const _ of sn.prefetch(stalling())) {
      await until(() => log.resume);
      break;
    }
    expect(log.closed).toBeUndefined();
    log.resume();
    await until(() => log.closed);
  });

  it("gives the source's error after the items before it", async () => {
    async function* failing() {
      yield new Uint8Array([1]);
      yield Buffer.from([2]);
      throw new Error('the disk is gone');
    }
    const seen = [];
    const loop = async () => {
      for await (const x of sn.prefetch(failing(), { depth: 4 })) seen.push(`${x.dtype} ${list(x)}`);
    };
    await expect(loop()).rejects.toThrow('the disk is gone');
    expect(seen).toEqual(['uint8 1', 'uint8 2']);
  });

  it('converts to a float dtype', async () => {
    const item = [{ data: new Uint8ClampedArray([1, 255]), shape: [2], dtype: 'bfloat16' }, new BigInt64Array([7n])];
    const { value } = await sn.prefetch([item]).next();
    expect(value.map((x) => [x.dtype, ...list(x)])).toEqual([
      ['bfloat16', 1, 255],
      ['int64', 7n],
    ]);
  });

  it.each([
    [{ data: new Float32Array(3), shape: [2] }, '3 elements do not have the shape [2]'],
    [{ data: new Float32Array(2), shape: [2], dtype: 'int32' }, 'a Float32Array gives a tensor of its own dtype'],
    [new Map(), 'not a Map'],
  ])('rejects a malformed item (%#)', (item, message) => expect(sn.prefetch([item]).next()).rejects.toThrow(message));

  it('rejects a generator function that was not called', () =>
    expect(() => sn.prefetch(counting)).toThrow('call the generator function first'));
});
