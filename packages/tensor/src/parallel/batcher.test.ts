import { describe, expect, it } from 'vitest';
import * as sn from '../index.js';
import { list, settledMemory } from '../testing/values.js';

const row = (first, width = 2, rows = 1) =>
  sn.tensor(
    Float32Array.from({ length: rows * width }, (_, i) => first + i),
    [rows, width],
  );
const doubled = (first, length = 2) => Array.from({ length }, (_, i) => 2 * (first + i));
const upTo = (length) => Array.from({ length }, (_, i) => i);

/** A batcher that doubles, and the shapes that it has seen. */
function doubler(options) {
  const seen = [];
  const double = sn.batcher((x) => {
    seen.push(x.shape.join('×'));
    return sn.mul(x, 2);
  }, options);
  return { seen, double };
}

describe('batcher', () => {
  // Rows that stay on the host, rows on the device, and a result too large to download.
  it.each([2, 1500, 150_000])('gives each caller its own rows of width %i, and frees all else', async (width) => {
    const before = await settledMemory();
    const { seen, double } = doubler();
    const counts = [1, 2, 1, 1];
    const results = await Promise.all(
      counts.map((rows, i) => {
        const x = row(1000 * i, width, rows);
        const result = double(x);
        x.dispose();
        return result;
      }),
    );
    expect(seen).toEqual([`8×${width}`]);
    for (const [i, y] of results.entries()) {
      expect(y.shape).toEqual([counts[i], width]);
      expect(y.dataSync().findIndex((element, at) => element !== 2 * (1000 * i + at))).toBe(-1);
    }
    sn.dispose(results);
    await double.close();
    expect(sn.stats().memory.used).toBe(before);
  });

  it('pads with copies of real rows, up to the given sizes', async () => {
    let batch;
    const negate = (x) => {
      batch = list(x);
      return sn.neg(x);
    };
    const run = sn.batcher(negate, { batchSizes: [7, 3] });
    await Promise.all([run(row(1, 1)), run(row(2, 1))]);
    expect(batch).toEqual([1, 2, 1]);
    await run(row(4, 1, 4));
    expect(batch).toEqual([4, 5, 6, 7, 4, 5, 6]);
  });

  it('compiles nothing after a warm-up, whatever the number of requests', async () => {
    const double = sn.batcher(
      sn.compile((x) => sn.mul(x, 2)),
      { maxBatch: 6 },
    );
    await double.warmup(row(0, 1500, 2));
    const before = sn.stats().programsCompiled;
    for (const count of upTo(9)) await Promise.all(upTo(count).map((i) => double(row(i, 1500))));
    expect(sn.stats().programsCompiled).toBe(before);
  });

  it('keeps apart requests that differ in shape, dtype or a constant', async () => {
    const seen = [];
    const scale = sn.batcher(({ x }, by) => {
      seen.push(`${x.dtype} ${x.shape} ${by}`);
      return { y: [sn.mul(x, by)], by };
    });
    const integers = sn.tensor([[1, 2]], { dtype: 'int32' });
    const requests = [
      [row(1), 2],
      [row(1, 3), 2],
      [row(1), 3],
      [integers, 2],
      [row(5), 2],
    ];
    const results = await Promise.all(requests.map(([x, by]) => scale({ x }, by)));
    expect(results.map(({ y, by }) => [...list(y[0]), by])).toEqual([
      [2, 4, 2],
      [2, 4, 6, 2],
      [3, 6, 3],
      [2, 4, 2],
      [10, 12, 2],
    ]);
    expect(seen).toEqual(['float32 2,2 2', 'float32 1,3 2', 'float32 1,2 3', 'int32 1,2 2']);
  });

  it('fails only the request whose index is out of range', async () => {
    const table = row(0, 2, 6);
    const lookUp = sn.batcher(sn.compile((ids) => sn.take(table, ids)));
    const results = await Promise.allSettled([0, 5, 6, 2, 1].map((id) => lookUp(sn.tensor([id], { dtype: 'int32' }))));
    const outcomes = results.map(({ value, reason }) => reason?.code ?? list(value));
    expect(outcomes).toEqual([[0, 1], [10, 11], 'INDEX_OUT_OF_RANGE', [4, 5], [2, 3]]);
  });

  it('fails only the request whose own earlier work failed', async () => {
    const { double } = doubler();
    const spoilt = sn.take(row(0, 2, 6), sn.cast(sn.tensor([9]), 'int32'));
    const results = await Promise.allSettled([double(row(1)), double(spoilt), double(row(3))]);
    expect(results.map(({ value, reason }) => reason?.code ?? list(value))).toEqual([
      [2, 4],
      'INDEX_OUT_OF_RANGE',
      [6, 8],
    ]);
  });

  it('takes an asynchronous function', async () => {
    const run = sn.batcher(async (x) => {
      const y = sn.add(x, 1);
      await y.data();
      return sn.mul(y, 2);
    });
    expect((await Promise.all([run(row(0)), run(row(4))])).map(list)).toEqual([doubled(1), doubled(5)]);
  });

  it('rejects a request when the queue is full, and takes more later', async () => {
    const { double } = doubler({ maxBatch: 2, maxQueue: 3 });
    const results = await Promise.allSettled(upTo(4).map((i) => double(row(i))));
    expect(results.map(({ value, reason }) => reason?.code ?? list(value))).toEqual([
      ...upTo(3).map((i) => doubled(i)),
      'QUEUE_FULL',
    ]);
    expect(list(await double(row(7)))).toEqual(doubled(7));
  });

  it('answers what is waiting when it is closed, and refuses the rest', async () => {
    const { double } = doubler({ maxWaitMs: 3_600_000 });
    let answer;
    double(row(1)).then((y) => (answer = list(y)));
    await double.close();
    expect(answer).toEqual([2, 4]);
    await expect(double(row(1))).rejects.toMatchObject({ code: 'DISPOSED' });
  });

  it.each([
    [[row(0, 2, 3)], 'a request has 3 rows, but maxBatch is 2'],
    [[row(0), row(0, 2, 2)], 'the same number of rows, 1 or more, on their first axis; it has [1,2], [2,2]'],
    [[sn.tensor(1)], 'it has []'],
    [['text'], 'it has no tensor'],
    [[new Float32Array(2)], 'not a Float32Array'],
  ])('rejects a malformed request (%#)', (args, message) =>
    expect(doubler({ maxBatch: 2 }).double(...args)).rejects.toThrow(message),
  );

  it('rejects a result that has lost the batch axis', () =>
    expect(sn.batcher((x) => sn.sum(x))(row(0))).rejects.toThrow("a row for each of the batch's 1, but one is []"));

  it.each([
    [{ maxBatch: 0 }, 'maxBatch must be a whole number, 1 or more, not 0'],
    [{ maxBatch: 4, batchSizes: [8] }, 'maxBatch must be a whole number, 8 or more, not 4'],
    [{ batchSizes: [] }, 'one size or more'],
    [{ maxWaitMs: -1 }, 'maxWaitMs must be'],
    [{ maxWait: 1 }, "there is no option 'maxWait'"],
  ])('rejects the options %o', (options, message) => expect(() => doubler(options)).toThrow(message));
});
