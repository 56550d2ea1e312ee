import * as ort from 'onnxruntime-node';
import { describe, expect, test } from 'vitest';
import { explain, stats } from '../index.js';
import { decoder } from '../testing/decoder.js';
import { longs, model, node, noise } from '../testing/models.js';
import { compilesSince, expectNumbers, numbersOf, onCpu, onSinter } from '../testing/sessions.js';

const PAST = ['past_key_values.0.key', 'past_key_values.0.value'];
const PRESENT = ['present.0.key', 'present.0.value'];

/** One head of attention in standard operators, with a cache that grows by Concat. */
function plainDecoder(withHostNode = false) {
  const cache = { type: 'float32', dims: ['batch', 1, 'past', 16] };
  const inputs = {
    input_ids: { type: 'int64', dims: ['batch', 'length'] },
    attention_mask: { type: 'int64', dims: ['batch', 'total'] },
    ...Object.fromEntries(PAST.map((name) => [name, cache])),
  };
  const matrices = Object.fromEntries(['wq', 'wk', 'wv'].map((name) => [name, noise([16, 16])]));
  const constants = {
    ...matrices,
    embeddings: noise([50, 16]),
    positions: noise([1200, 16]),
    zero: longs([0]),
    one: longs([1]),
    two: longs([1, 2]),
  };
  const nodes = [
    node('Shape', PAST[0], 'start', { start: 2, end: 3 }),
    node('Shape', 'input_ids', 'length', { start: 1 }),
    node('Add', ['start', 'length'], 'end'),
    node('Slice', ['positions', 'start', 'end', 'zero'], 'places'),
    node('Gather', ['embeddings', 'input_ids'], 'tokens'),
    node('Add', ['tokens', 'places'], 'rows'),
    node('Unsqueeze', ['rows', 'one'], 'x'),
    ...['q', 'k', 'v'].map((name) => node('MatMul', ['x', `w${name}`], name)),
    ...['k', 'v'].map((name, i) => node('Concat', [PAST[i], name], PRESENT[i], { axis: -2 })),
    node('Transpose', PRESENT[0], 'keys', { perm: [0, 1, 3, 2] }),
    node('MatMul', ['q', 'keys'], 'products'),
    node('Cast', 'attention_mask', 'kept', { to: 1 }),
    node('Log', 'kept', 'bias'),
    node('Unsqueeze', ['bias', 'two'], 'biases'),
    node('Add', ['products', 'biases'], 'scores'),
    node('Softmax', 'scores', 'weights'),
    node('MatMul', ['weights', PRESENT[1]], 'logits'),
    ...(withHostNode ? [node('Unique', 'input_ids', 'distinct')] : []),
  ];
  return model({ inputs, constants, nodes, outputs: ['logits', ...PRESENT, ...(withHostNode ? ['distinct'] : [])] });
}

const ids = (numbers, batch) =>
  new ort.Tensor('int64', BigInt64Array.from(numbers, BigInt), [batch, numbers.length / batch]);
const emptyCache = (batch = 1) => PAST.map(() => new ort.Tensor('float32', [], [batch, 1, 0, 16]));

async function run(session, cache, tokens, hidden = []) {
  const [batch, , past] = cache[0].dims;
  const mask = Array.from({ length: batch * past + tokens.length }, (_, i) => Number(!hidden.includes(i)));
  const feeds = {
    input_ids: ids(tokens, batch),
    attention_mask: ids(mask, batch),
    [PAST[0]]: cache[0],
    [PAST[1]]: cache[1],
  };
  const outputs = await session.run(feeds);
  return { logits: numbersOf(outputs.logits), cache: PRESENT.map((name) => outputs[name]) };
}

const dispose = ({ ours }) => ours.map((tensor) => tensor.dispose());

/** Takes the same steps on Sinter and on the CPU provider. A state has the caches of both. */
async function open(file) {
  const [session, reference] = [await onSinter(file, { keepOnDevice: /^present/ }), await onCpu(file)];
  async function step({ ours, theirs }, tokens, hidden) {
    const [actual, expected] = [await run(session, ours, tokens, hidden), await run(reference, theirs, tokens, hidden)];
    expectNumbers(actual.logits, expected.logits, 1e-4);
    return { ours: actual.cache, theirs: expected.cache };
  }
  async function walk(from, tokens) {
    let state = from;
    for (const token of tokens) {
      const next = await step(state, [token].flat());
      if (state !== from) dispose(state);
      state = next;
    }
    return state;
  }
  const start = (tokens, batch) => step({ ours: emptyCache(batch), theirs: emptyCache(batch) }, tokens);
  const before = stats(session).cacheCopies;
  return { session, step, walk, start, copies: () => stats(session).cacheCopies - before };
}

async function expectCache({ ours, theirs }) {
  for (const [i, tensor] of ours.entries()) {
    expect(tensor.dims).toEqual(theirs[i].dims);
    expectNumbers([...(await tensor.getData())], numbersOf(theirs[i]), 1e-4);
  }
}

describe.each([
  ['GroupQueryAttention', decoder()],
  ['Concat', plainDecoder()],
  ['Concat, beside a node of the CPU provider', plainDecoder(true)],
])('a cache that grows by %s', (_, file) => {
  test('is appended to in place, by one program of matvecs, and leaves no memory behind', async () => {
    const { session, walk, start, copies } = await open(file);
    const first = await start([3, 1]);
    const prompted = await walk(first, [4]);
    dispose(first);
    const compiles = compilesSince(session);
    const { used } = stats(session).memory;
    const last = await walk(prompted, [1, 5, 9, 2, 6, 5, 3, 5]);
    expect([compiles(), copies(), stats(session).memory.used]).toEqual([0, 0, used]);
    expect(explain(session).steps.some(({ ops }) => ops.includes('matvec'))).toBe(true);
    await expectCache(last);
    for (const state of [prompted, last]) dispose(state);
    expect(used - stats(session).memory.used).toBeGreaterThan(2 * 500 * 16 * 4);
  });

  test('may be fed again, whichever versions are still held', async () => {
    const { step, walk, start, copies } = await open(file);
    const prompted = await start([3, 1, 4]);
    const trunk = await walk(prompted, [1, 5]);
    const first = await walk(trunk, [9, 2]);
    expect(copies()).toBe(0);
    const [second, third] = [await walk(trunk, [7, 7, 7]), await walk(prompted, [8, 8])];
    expect(copies()).toBe(4);
    const longer = await step(first, [4, 4, 4]);
    for (const state of [await walk(longer, [1, 2]), first, second, third, trunk, prompted]) await expectCache(state);
  });

  test('goes on from a cache that has been read, for a batch too', async () => {
    const { walk, start } = await open(file);
    const state = await walk(await start([3, 1], 2), [
      [1, 5],
      [9, 2],
    ]);
    await expectCache(state);
    await expectCache(
      await walk(state, [
        [6, 5],
        [3, 5],
        [8, 9],
      ]),
    );
  });

  test('heeds a mask that starts to hide something', async () => {
    const { step, walk, start } = await open(file);
    const state = await walk(await start([3, 1, 4]), [1, 5]);
    await step(await step(state, [9], [2]), [2], [2]);
  });

  test('reports a bad token, and keeps the cache that it was given', async () => {
    const { session, walk, start } = await open(file);
    const state = await walk(await start([3, 1, 4]), [1, 5]);
    await expect(run(session, state.ours, [50])).rejects.toMatchObject({ code: 'INDEX_OUT_OF_RANGE' });
    await expectCache(await walk(state, [9, 2]));
  });

  test('refuses a tensor that has been disposed of, and outlives its session', async () => {
    const { session, walk, start } = await open(file);
    const [state, other] = [await walk(await start([3, 1]), [1, 5]), await walk(await start([4]), [1, 5])];
    other.ours[1].dispose();
    await expect(run(session, other.ours, [1])).rejects.toMatchObject({ code: 'DISPOSED' });
    await session.release();
    await expectCache(state);
  });
});

test('a cache that is full moves to more room, ever more seldom', async () => {
  const { walk, start, copies } = await open(plainDecoder());
  const last = await walk(
    await start([3]),
    Array.from({ length: 1100 }, (_, i) => i % 50),
  );
  // Each of the two caches starts with room for 512 rows, rounded up to a power of two of bytes.
  expect(copies()).toBe(2);
  await expectCache(last);
});
