import { expect, it } from 'vitest';
import { claim } from '../claim.js';
import { explain } from '../index.js';
import { noise, single } from '../testing/models.js';
import { expectParity } from '../testing/sessions.js';
import { CONTRIB_SIGNATURES } from './contrib-signatures.js';
import { RULES } from './rules.js';

const namesUpTo = (prefix, count) => Array.from({ length: count }, (_, i) => `${prefix}${i}`);

/** Why a GroupQueryAttention is refused, as a later ONNX Runtime might offer it. */
function reasonFor({ inputs = [], outputs = [], attributes = [] }) {
  const node = {
    ...{
      name: 'attention',
      op: 'GroupQueryAttention',
      domain: 'com.microsoft',
      since: 1,
      provider: '',
      implicitInputs: [],
    },
    inputs: [...namesUpTo('x', 7), ...inputs],
    outputs: [...namesUpTo('y', 3), ...outputs],
    attributes: [['num_heads', 2], ...attributes],
  };
  const values = [...node.inputs, ...node.outputs].filter(Boolean).map((name) => ({ name, type: 1 }));
  return claim({ nodes: [node], inputs: node.inputs, outputs: node.outputs, values }).refusals[0]?.reason;
}

it('cover every operator of another domain, and only those with a rule', () => {
  const contrib = [...RULES.keys()].filter((name) => name.includes('.'));
  expect([...CONTRIB_SIGNATURES.keys()].sort()).toEqual(['SimplifiedLayerNormalization', ...contrib].sort());
});

it('keep a node with an unknown input, output or attribute from being claimed', () => {
  const absent = new Array(9).fill('');
  expect(reasonFor({ inputs: [...absent, ''], outputs: ['', ''] })).toBeUndefined();
  expect(reasonFor({ inputs: [...absent, 'query_seqlens'] })).toBe('Sinter does not know its input 17');
  expect(reasonFor({ outputs: ['', 'more'] })).toBe('Sinter does not know its output 5');
  expect(reasonFor({ attributes: [['novel', 0]] })).toBe("Sinter does not know its attribute 'novel'");
});

it('leave such a node to the CPU provider', async () => {
  const { model, feeds } = single('SimplifiedLayerNormalization', [noise([2, 4]), noise([4])], { novel: 1 });
  expect(explain(await expectParity(model, feeds, {})).nodes).toMatchObject([
    { provider: 'cpu', reason: expect.stringContaining('novel') },
  ]);
});
