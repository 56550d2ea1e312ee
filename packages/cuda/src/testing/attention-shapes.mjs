// Attention at the sizes of real models, as graphs whose lengths are numbers or symbolic.

import * as s from '@sinter/core';

const SWAP = [0, 2, 1, 3];

const layer = (name, dtype, [batch, heads, groups, queries, keys, headDim], rest = {}) => ({
  ...{ name, dtype, batch, heads, groups, queries, keys, headDim },
  ...rest,
});

export const LAYERS = [
  layer('32 heads of 64', 'float16', [1, 32, 32, 2048, 2048, 64]),
  layer('32 heads of 128', 'float16', [1, 32, 32, 2048, 2048, 128]),
  layer('causal, 32 on 8 of 64', 'float16', [1, 32, 8, 2048, 2048, 64], { causal: true }),
  layer('causal, 32 on 8 of 128', 'bfloat16', [1, 32, 8, 2000, 2000, 128], { causal: true }),
  layer('causal, 8 on 4 of 256', 'float16', [1, 8, 4, 2048, 2048, 256], { causal: true }),
  layer('window of 128, sinks', 'float16', [1, 64, 8, 2048, 2048, 64], { causal: true, window: 128, sinks: true }),
  layer('prompt of 200', 'float16', [1, 32, 8, 200, 200, 64], { causal: true }),
  layer('32 queries, 8,192 keys', 'float16', [1, 32, 8, 32, 8192, 64], { causal: true }),
  layer('Whisper-tiny encoder', 'float32', [1, 6, 6, 1500, 1500, 64], { scalesKeys: true }),
  layer('BERT, batch 32', 'float16', [32, 12, 12, 128, 128, 64], { scalesKeys: true, bias: true }),
  layer('BERT, batch 32, TF32', 'float32', [32, 12, 12, 128, 128, 64], { scalesKeys: true, bias: true }),
  layer('MiniLM, batch 1', 'float32', [1, 12, 12, 128, 128, 32], { scalesKeys: true, bias: true }),
];

/** Operands and the result are [batch, length, heads, head dimension]. `widen` computes in float32 throughout. */
export function graphOf(given, { env, widen = false } = {}) {
  const { dtype, batch, heads, groups, headDim, causal, window } = given;
  const [queries, keys] = ['queries', 'keys'].map((name) => env?.variable(name, given[name]) ?? given[name]);
  const shapes = [
    [batch, queries, heads, headDim],
    [batch, keys, groups, headDim],
    [batch, keys, groups, headDim],
    given.sinks ? [heads, 1, 1] : [batch, 1, 1, keys],
  ];
  const parameters = shapes.map((dims) => s.parameter({ dims, dtype }));
  const operands = parameters.map((x) => (widen ? s.cast(x, 'float32') : x));
  const [q, k, v] = operands.slice(0, 3).map((x) => s.transpose(x, SWAP));
  const y = s.attention(q, given.scalesKeys ? s.mul(k, 0.5) : k, v, {
    causal,
    offset: s.dim.sub(keys, queries),
    mask: window && s.less(s.sub(s.reshape(s.iota(queries), [queries, 1]), s.iota(keys)), window),
    bias: given.bias && operands[3],
    sink: given.sinks && operands[3],
  });
  return { parameters, outputs: [s.transpose(y, SWAP)] };
}

export const TRAINED_LAYERS = [
  layer('training GPT-2', 'bfloat16', [8, 12, 12, 1024, 1024, 64], { causal: true }),
  layer('training GPT-2 with dropout', 'bfloat16', [8, 12, 12, 1024, 1024, 64], { causal: true, rate: 0.1 }),
  layer('training GPT-2 in TF32', 'float32', [8, 12, 12, 1024, 1024, 64], { causal: true }),
  layer('training 32 on 8 of 128', 'bfloat16', [1, 32, 8, 2048, 2048, 128], { causal: true }),
];

/** Both directions. The parameters are the operands and the result's gradient, and the outputs the operands' gradients. */
export function trainingGraphOf({ dtype, batch, heads, groups, queries, headDim, causal, rate }, widen = false) {
  const parameters = [heads, groups, groups, heads].map((n) =>
    s.parameter({ dims: [batch, queries, n, headDim], dtype }),
  );
  const [q, k, v, dy] = parameters.map((x) => s.transpose(widen ? s.cast(x, 'float32') : x, SWAP));
  const tape = new s.Tape([q, k, v]);
  const y = s.differentiable.attention(q, k, v, {
    causal,
    dropout: rate && { key: s.cast(s.iota(2), 'uint32'), rate },
  });
  tape.note([y], (value) => [q, k, v].includes(value));
  return { parameters, outputs: tape.gradients([y], [dy]) };
}

/** The operations of both matmuls, on the scores that are not hidden. */
export function operationsOf({ batch, heads, queries, keys, headDim, causal, window = keys }) {
  const seen = s.axesUpTo(queries).map((i) => (causal ? Math.min(i + 1 + keys - queries, window) : keys));
  return 4 * batch * heads * headDim * seen.reduce((total, count) => total + count);
}

/** The layer's one step, with its operands' positions among the graph's parameters. */
export function stepOf(given, env) {
  const [graph, whole] = [graphOf(given, { env }), ['scores', 'attend']];
  const { main } = s.complete(
    env
      ? s.compileGeneral(graph, env, s.policyOf('tf32'), s.targetWith(whole))
      : s.compileGraph(graph, 'tf32', s.targetWith(whole)),
  );
  const [step, another] = main.program.steps;
  if (another) throw new Error(`${given.name} takes more than one step`);
  return { body: s.inflate(step.body), inputs: step.inputs.map((id) => main.inputs[id]) };
}
