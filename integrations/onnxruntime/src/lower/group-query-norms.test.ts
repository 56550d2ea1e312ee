// The CPU provider refuses GroupQueryAttention's own norms, so it is given the nodes that they stand for.

import { expect, it } from 'vitest';
import { longs, model, node, noise, tensor } from '../testing/models.js';
import { compilesSince, expectOutputs, onCpu, onSinter, pinsOf } from '../testing/sessions.js';

const OP = 'GroupQueryAttention@com.microsoft';
const ATTRIBUTES = { num_heads: 4, kv_num_heads: 2, do_rotary: 1 };
const REST = ['v', 'pastKey', 'pastValue', 'lastKeys', 'total', 'cos', 'sin'];
const OUTPUTS = ['y', 'keys', 'values'];
const constants = {
  cos: noise([16, 8]),
  sin: noise([16, 8]),
  qGain: noise([16]),
  kGain: noise([16]),
  byHead: longs([0, 0, -1, 16]),
  joined: longs([0, 0, -1]),
};

function feedsFor(length, past) {
  const [q, k, v] = [64, 32, 32].map((width) => noise([1, length, width]));
  const [pastKey, pastValue] = [0, 1].map(() => noise([1, 2, past, 16]));
  const total = past + length;
  return { q, k, v, pastKey, pastValue, lastKeys: tensor('int32', [total - 1]), total: tensor('int32', [total], []) };
}

function modelOf(nodes) {
  const open = (name, dims) => (dims.length > 2 ? dims.with(-2, name.startsWith('past') ? 'past' : 'length') : dims);
  const declared = Object.entries(feedsFor(1, 1)).map(([name, { type, dims }]) => [
    name,
    { type, dims: open(name, dims) },
  ]);
  return model({ inputs: Object.fromEntries(declared), constants, nodes, outputs: OUTPUTS });
}

const fused = (gains, attributes = {}) =>
  modelOf([node(OP, ['q', 'k', ...REST, '', '', '', '', '', ...gains], OUTPUTS, { ...ATTRIBUTES, ...attributes })]);

function unfused(epsilon) {
  const norms = ['q', 'k'].flatMap((x) => [
    node('Reshape', [x, 'byHead'], `${x}Heads`),
    node('SimplifiedLayerNormalization', [`${x}Heads`, `${x}Gain`], `${x}Unit`, { epsilon }),
    node('Reshape', [`${x}Unit`, 'joined'], `${x}Normal`),
  ]);
  return modelOf([...norms, node(OP, ['qNormal', 'kNormal', ...REST], OUTPUTS, ATTRIBUTES)]);
}

it.for([
  [1e-6, {}],
  [0.25, { qk_norm_epsilon: 0.25 }],
])('normalises queries and keys with an epsilon of %f, at any length', async ([epsilon, attributes]) => {
  const session = await onSinter(fused(['qGain', 'kGain'], attributes), { strict: true });
  const reference = await onCpu(unfused(epsilon));
  const check = async (feeds) => expectOutputs(await session.run(feeds), await reference.run(feeds));
  // Reading a prompt's outputs takes a program that all sessions share, and that becomes general at its second shape.
  for (const feeds of [feedsFor(5, 0), feedsFor(6, 0), feedsFor(1, 5)]) await check(feeds);
  const compiled = compilesSince(session);
  for (const feeds of [feedsFor(7, 0), feedsFor(1, 9)]) await check(feeds);
  expect([compiled(), pinsOf(session)]).toEqual([0, []]);
});

it.for([
  [['qGain'], /must be given together/],
  [['qGain', 'cos'], /weight must be \[16\], not \[16, ?8\]/],
])('rejects the weights %j', async ([gains, message]) => {
  const session = await onSinter(fused(gains), { strict: true });
  await expect(session.run(feedsFor(2, 0))).rejects.toThrow(message);
});
