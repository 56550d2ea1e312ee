import { describe, expect, test } from 'vitest';
import * as sn from '../index.js';
import { compiledBy, expectClose, list, noise, settledMemory } from '../testing/values.js';

sn.configure({ precision: 'fp32' });

const [LAYERS, BATCH, HEADS, KV_HEADS, HEAD, LENGTH] = [2, 2, 4, 2, 4, 24];
const WIDTH = HEADS * HEAD;

const weights = Array.from({ length: LAYERS }, () => [HEADS, KV_HEADS, KV_HEADS].map((n) => noise([n * HEAD, WIDTH])));
const text = noise([BATCH, LENGTH, WIDTH]);
const part = (start, end, x = text) => sn.slice(x, 1, start, end);

function decoder(input, positions, attend) {
  return weights.reduce((x, matrices, layer) => {
    const [batch, length] = x.shape;
    const [q, k, v] = matrices.map((w) => sn.linear(x, w).reshape([batch, length, -1, HEAD]).transpose([0, 2, 1, 3]));
    return attend(layer, sn.rotary(q, positions), sn.rotary(k, positions), v)
      .transpose([0, 2, 1, 3])
      .reshape(x.shape)
      .tanh();
  }, input);
}

/** The whole text at once, with no cache. */
const atOnce = (x, options = {}) =>
  sn.scope(() =>
    decoder(x, sn.arange(x.shape[1]), (_, q, k, v) => sn.attention(q, k, v, { causal: true, ...options })),
  );

const step = (x, cache, options) =>
  decoder(x, cache.positions(x.shape[1]), (layer, q, k, v) => cache.attend(layer, q, k, v, options));

/** The results of the text in pieces that end at `ends`. */
const inPieces = (run, cache, ends) =>
  sn.concat(
    ends.map((end) => sn.scope(() => run(part(cache.length, end), cache))),
    1,
  );

const upTo = (first, last) => Array.from({ length: last - first + 1 }, (_, i) => first + i);
const whole = atOnce(text);

describe.each([
  ['op by op', (work) => work],
  ['compiled', sn.compile],
])('%s', (_, wrap) => {
  test('pieces of any lengths give what the whole text does', () => {
    const [run, cache] = [wrap(step), new sn.KVCache(LAYERS)];
    expectClose(inPieces(run, cache, [3, 4, 5, 6, 9, 11, 12, 17, 18, 24]), whole, 1e-4);
    expect(cache.length).toBe(LENGTH);
    expectClose(inPieces(run, new sn.KVCache(LAYERS), [1, 2, 3]), part(0, 3, whole), 1e-4);
  });

  test('a window, padding and a scale act as a mask and a scale do', () => {
    const padding = sn.tensor([0, 3], { dtype: 'int32' });
    const [keys, queries] = [sn.arange(10), sn.arange(10).reshape([10, 1])];
    const mask = queries
      .sub(keys)
      .less(4)
      .logicalAnd(keys.greaterEqual(padding.reshape([2, 1, 1, 1])));
    const run = wrap((x, cache) => step(x, cache, { window: 4, padding, scale: 0.3 }));
    expectClose(inPieces(run, new sn.KVCache(LAYERS), upTo(2, 10)), atOnce(part(0, 10), { mask, scale: 0.3 }), 1e-4);
  });

  test('a clone and its source go their own ways, and a truncated cache forgets', () => {
    const [run, cache] = [wrap(step), new sn.KVCache(LAYERS)];
    inPieces(run, cache, [4, 5]);
    const fork = cache.clone();
    const other = atOnce(sn.concat([part(0, 5), part(20, 22)], 1));
    expectClose(run(part(5, 6), cache), part(5, 6, whole), 1e-4);
    expectClose(run(part(20, 21), fork), part(5, 6, other), 1e-4);
    expectClose(run(part(6, 7), cache), part(6, 7, whole), 1e-4);
    expectClose(run(part(21, 22), fork), part(6, 7, other), 1e-4);
    fork.truncate(3);
    expectClose(inPieces(run, fork, [4, 5, 6]), part(3, 6, whole), 1e-4);
    expectClose(run(part(7, 8), cache), part(7, 8, whole), 1e-4);
    fork.truncate(0);
    expectClose(run(part(0, 2), fork), part(0, 2, whole), 1e-4);
  });

  test('select reorders the batch', () => {
    const cache = new sn.KVCache(LAYERS);
    inPieces(step, cache, [5]);
    const rows = sn.tensor([1, 1, 0], { dtype: 'int32' });
    const run = wrap((x, given) => {
      given.select(rows);
      return step(x, given);
    });
    expectClose(run(part(5, 6).take(rows), cache), part(5, 6, whole).take(rows), 1e-4);
  });
});

test('the soft cap squeezes the scores', () => {
  const [q, k, v] = [noise([1, 1, 1, 4]).mul(5), noise([1, 1, 3, 4]), noise([1, 1, 3, 4])];
  const cache = new sn.KVCache(1);
  cache.attend(0, ...[k, k, v].map((x) => x.slice(2, 0, 2)));
  const scores = sn.matmul(q, k, { transposeB: true }).div(2).div(0.7).tanh().mul(0.7);
  expectClose(cache.attend(0, q, k.slice(2, 2), v.slice(2, 2), { softcap: 0.7 }), scores.softmax().matmul(v));
});

test('after the first, a compiled token records and compiles nothing, at any length and for any cache', () => {
  const [count, padding] = [sn.variable(sn.tensor(0)), sn.zeros([BATCH], 'int32')];
  let traces = 0;
  const run = sn.compile((x, cache) => {
    traces++;
    count.assign(count.add(1));
    return step(x, cache, { window: 100, padding });
  });
  const tokens = upTo(0, LENGTH - 1).map((at) => part(at, at + 1));
  const [first, second] = [new sn.KVCache(LAYERS), new sn.KVCache(LAYERS)];
  inPieces(step, first, [5]);
  inPieces(step, second, [1]);
  run.warmup(tokens[5], first);
  expect([first.length, list(count)]).toEqual([5, [0]]);
  expect(run.explain(tokens[5], first)[0].pins).toBeUndefined();
  const before = traces;
  const results = [];
  const compiled = compiledBy(() => {
    for (const cache of [first, second]) while (cache.length < LENGTH) results.push(run(tokens[cache.length], cache));
    // A length that keeps coming is not traced in the background either.
    for (let i = 0; i < 20; i++) sn.scope(() => void run(tokens[0], first.clone()));
  });
  expect([compiled, traces - before, list(count)]).toEqual([0, 0, [19 + 23 + 20]]);
  expectClose(sn.concat(results, 1), sn.concat([part(5, LENGTH, whole), part(1, LENGTH, whole)], 1), 1e-4);
});

test('prompts of new lengths share a program', () => {
  const run = sn.compile(step);
  const prompts = [3, 5, 8, 13, 21].map((length) => part(0, length));
  const counts = prompts.map((prompt) => compiledBy(() => run(prompt, new sn.KVCache(LAYERS))));
  expect(counts).toEqual([1, 1, 0, 0, 0]);
});

test('it serves a compiled function inside another, and `deterministic`', () => {
  const inner = sn.compile(step);
  const outer = sn.compile((x, cache) => inner(x, cache));
  expectClose(inPieces(outer, new sn.KVCache(LAYERS), [2, 3, 4]), part(0, 4, whole), 1e-4);
  sn.configure({ deterministic: true });
  try {
    expectClose(inPieces(outer, new sn.KVCache(LAYERS), [2, 3, 4]), part(0, 4, whole), 1e-4);
  } finally {
    sn.configure({ deterministic: false });
  }
});

test('disposing of it, or dropping it, frees what it holds', async () => {
  const run = sn.compile(step);
  const use = () => {
    const cache = new sn.KVCache(LAYERS);
    sn.scope(() => void inPieces(run, cache, [4, 5, 6]));
    return cache;
  };
  use().dispose();
  const before = await settledMemory();
  const kept = use();
  use();
  expect(await settledMemory()).toBeGreaterThan(before);
  kept.dispose();
  expect(await settledMemory()).toBe(before);
  expect(() => run(part(0, 1), kept)).toThrow(expect.objectContaining({ code: 'DISPOSED' }));
});

test('misuse is named, and leaves the cache as it was', () => {
  const cache = new sn.KVCache(LAYERS);
  inPieces(step, cache, [3]);
  const [q, k] = [noise([BATCH, HEADS, 1, HEAD]), noise([BATCH, KV_HEADS, 1, HEAD])];
  const token = part(3, 4);
  const twice = (x) => sn.concat([x, x], 2);
  const refusals = [
    [() => new sn.KVCache(0), 'the number of layers must be'],
    [() => cache.attend(2, q, k, k), 'there is no layer 2'],
    [() => cache.attend(0, q, q, q), "layer 0's keys are float32[2, 2, length, 4]"],
    [() => cache.attend(0, twice(q), k, k), 'with one length'],
    [() => cache.attend(0, q, k, k, { window: 0 }), 'the window must be'],
    [() => cache.attend(0, q, k, k, { padding: sn.zeros([3], 'int32') }), 'the padding must be [2]'],
    [() => cache.truncate(4), 'holds 3 positions'],
    [() => cache.select(sn.tensor([2], { dtype: 'int32' })), 'out of range'],
    [() => sn.compile((x) => step(x, cache))(token), 'as an argument'],
    [() => sn.compile((given) => given.length)(cache), 'positions(count)'],
    [() => sn.compile((given) => given.attend(0, q, k, k))(cache), 'layer 1 of the cache has not attended'],
    [() => sn.compile(() => 1)(cache, cache), 'two of the arguments'],
  ];
  for (const [misuse, words] of refusals) expect(misuse).toThrow(words);
  cache.attend(0, q, k, k);
  expect(() => cache.attend(0, q, k, k)).toThrow('layer 0 has had its turn');
  expect(() => cache.attend(1, twice(q), twice(k), twice(k))).toThrow('as many positions');
  expect(() => sn.compile(step)(token, cache)).toThrow('a step has begun');
  cache.truncate(cache.length);
  expectClose(step(token, cache), part(3, 4, whole), 1e-4);
});
