import * as sn from '@sinter/tensor';
import * as tf from '@tensorflow/tfjs';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { batcher, fromShared, prefetch, share, stats } from './index.js';

const list = (x) => Array.from(x.dataSync());

afterEach(async () => void (await tf.setBackend('sinter')));

describe.each(['sinter', 'cpu'])('on the backend %s', (backend) => {
  it('the batcher gives each caller its own rows, and leaks no tensor', async () => {
    await tf.setBackend(backend);
    const before = tf.memory().numTensors;
    const seen = [];
    const run = batcher((x, words) => {
      seen.push(x.shape);
      return [x.add(1).square(), words];
    });
    const requests = [[[1]], [[2], [3]]].map((rows) => [tf.tensor(rows), tf.tensor(rows.map(String))]);
    const results = await Promise.all(requests.map((request) => run(...request)));
    expect(results.map((result) => result.map(list))).toEqual([
      [[4], ['1']],
      [
        [9, 16],
        ['2', '3'],
      ],
    ]);
    expect(seen).toEqual([[4, 1]]);
    tf.dispose([requests, results]);
    expect(tf.memory().numTensors).toBe(before);
  });

  it('the prefetcher gives tensors, and frees those that are not read', async () => {
    await tf.setBackend(backend);
    const before = tf.memory().numTensors;
    for await (const { x } of prefetch([1, 2, 3].map((n) => ({ x: { data: Float32Array.of(n, n), shape: [2, 1] } })))) {
      expect(x.arraySync()).toEqual([[1], [1]]);
      x.dispose();
      break;
    }
    expect(tf.memory().numTensors).toBe(before);
    await expect(prefetch([new Uint8Array(1)]).next()).rejects.toThrow('float32, int32, bool, not a uint8[1]');
  });
});

describe('sharing', () => {
  it('copies nothing either way, and each tensor outlives its source', () => {
    const { device } = tf.backend().runtime;
    const source = tf.tidy(() => tf.range(0, 2000).square().reshape([2, 1000]));
    const copies = [vi.spyOn(device, 'allocate'), vi.spyOn(device, 'upload'), vi.spyOn(device, 'download')];
    const there = sn.fromShared(share(source));
    source.dispose();
    const back = fromShared(sn.share(there));
    there.dispose();
    sn.synchronize();
    expect(copies.map(({ mock }) => mock.calls.length)).toEqual([0, 0, 0]);
    vi.restoreAllMocks();
    expect(back.neg().arraySync()[1][999]).toBe(-(1999 ** 2));
    const used = stats().memory.used;
    back.dispose();
    expect(stats().memory.used).toBeLessThanOrEqual(used - 8000);
  });

  it("keeps a variable's elements when it is assigned afterwards", () => {
    const weight = tf.variable(tf.tensor([1, 2]));
    const shared = sn.fromShared(share(weight));
    weight.assign(tf.tensor([3, 4]));
    expect(list(shared)).toEqual([1, 2]);
  });

  it('copies for another backend, and counts that', async () => {
    await tf.setBackend('cpu');
    expect(list(fromShared(sn.share(sn.neg(sn.fromShared(share(tf.tensor([1, 2])))))))).toEqual([-1, -2]);
    expect(stats().fallbacks).toMatchObject({ share: 1, fromShared: 1 });
  });

  it('rejects what cannot be shared', () => {
    expect(() => share(tf.tensor(['a']))).toThrow('not a string[1]');
    expect(() => fromShared(sn.share(sn.ones([2], 'float16')))).toThrow('not a float16[2]: cast it first');
    expect(() => fromShared(sn.share(sn.to(sn.ones([2]), 'cpu/1')))).toThrow('the tensor is on cpu/1, but');
    const x = tf.tensor([1]);
    const shared = share(x);
    x.dispose();
    expect(() => sn.fromShared(shared)).toThrow(expect.objectContaining({ code: 'DISPOSED' }));
  });
});
