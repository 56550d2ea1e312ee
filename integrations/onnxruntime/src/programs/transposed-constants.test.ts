import { findRuntime } from '@sinter/runtime';
import { expect, it } from 'vitest';
import { explain } from '../index.js';
import { floats, longs, model, node } from '../testing/models.js';
import { AS_WRITTEN, expectParity } from '../testing/sessions.js';

const TF32 = { strict: true, precision: 'tf32' };
const BYTES = 256 * 256 * 4;

/** Small whole numbers, whose products TF32 holds exactly. No matrix of them is symmetric. */
const whole = (dims, seed = 0) =>
  floats(
    Array.from({ length: dims[0] * dims[1] }, (_, i) => ((i * i + seed) % 7) - 3),
    dims,
  );

async function bytesKeptBy(nodes, constants, rows = [2]) {
  const { used } = findRuntime().memory();
  const feedSets = rows.map((count) => ({ x: whole([count, 256], count) }));
  const outputs = nodes.map(({ name }) => name).filter((name) => name.startsWith('y'));
  const graph = model({ inputs: { x: { type: 'float32', dims: ['rows', 256] } }, constants, nodes, outputs });
  const session = await expectParity(graph, feedSets, TF32, AS_WRITTEN);
  return { matrices: Math.round((findRuntime().memory().used - used) / BYTES), session };
}

it.each(['MatMul', 'Gemm'])('keeps only the transposed form of the weights of a %s', async (op) => {
  const { matrices, session } = await bytesKeptBy([node(op, ['x', 'w'], 'y')], { w: whole([256, 512]) });
  expect(matrices).toBe(2);
  expect(explain(session).steps.map(({ shapes }) => shapes)).toEqual([expect.stringContaining('float32[1,512,256]')]);
});

it.each([
  ['is transposed by its Gemm', [node('Gemm', ['x', 'w'], 'y', { transB: 1 })]],
  ['is a table too', [node('MatMul', ['x', 'w'], 'y'), node('Gather', ['w', 'at'], 'y1')]],
])('is right for a weight that %s', async (_, nodes) => {
  await bytesKeptBy(nodes, { w: whole([256, 256]), at: longs([3]) });
});

it('does not take the name of another value', async () => {
  const nodes = [node('MatMul', ['x', 'w'], "w''"), node('MatMul', ['x', "w'"], 'b'), node('Sub', ["w''", 'b'], 'y')];
  await bytesKeptBy(nodes, { w: whole([256, 256]), "w'": whole([256, 256], 1) });
});

it('keeps apart the layers of which only some are transposed', async () => {
  const layers = [0, 1, 2, 3, 4, 5, 6, 7];
  const nodes = layers.flatMap((i) => [
    node('MatMul', [i ? `y${i - 1}` : 'x', `w${i}`], `product${i}`),
    node('Sign', `product${i}`, `y${i}`),
  ]);
  const constants = Object.fromEntries(layers.map((i) => [`w${i}`, whole([256, 256], i)]));
  nodes.push(node('Gather', ['w3', 'at'], 'y'));
  await bytesKeptBy(nodes, { ...constants, at: longs([3]) }, [1, 2, 3, 4, 5]);
});
