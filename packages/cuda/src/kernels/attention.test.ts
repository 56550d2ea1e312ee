import * as s from '@sinter/core';
import { beforeAll, describe, expect, test } from 'vitest';
import { ATTENTION_CASES, operands } from '../../../cpu/src/testing/attention-cases.js';
import { caseOf, input } from '../../../cpu/src/testing/cases.js';
import { DEVICES } from '../testing/devices.js';
import { compileWithNvrtc } from '../testing/nvrtc.js';
import { boundCandidate, checkCandidate, generalStepOf, stepsOf } from '../testing/steps.js';
import { attentionKernels, attentionTiling } from './attention.js';
import { PRELUDE } from './index.js';

/** TF32 and float16 keep ten bits of the queries, the keys, the weights and the values, and bfloat16 keeps seven. */
const TOLERANCES = { tf32: 2e-3, fp16: 2e-3, bf16: 1.6e-2 };

const plain = (q, k, v) => s.attention(q, k, v);
const afterCache = (q, k, v) => s.attention(q, k, v, { causal: true, offset: s.dim.sub(k.dims[2], q.dims[2]) });
const lengthMajor = (length) => input([length, 2, 1, 32], 'float16', { from: -2, to: 2 });
const cacheOf = (past, fresh) => s.transpose(s.concat([past, fresh], 0), [1, 2, 0, 3]);
const IN_A_CACHE = caseOf(
  'a cache in two parts',
  [input([2, 2, 40, 32], 'float16'), ...[75, 40, 75, 40].map(lengthMajor)],
  (q, k0, k1, v0, v1) => s.attention(q, cacheOf(k0, k1), cacheOf(v0, v1), { causal: true, offset: 75 }),
);
const LONG_HEADS = caseOf('long heads that share their keys', operands(1, 2, 260, 260, 8, 8, 'float16', 1), (q, k, v) =>
  s.transpose(s.attention(q, k, v, { causal: true }), [0, 2, 1, 3]),
);

const CASES = [
  ...ATTENTION_CASES.map((testCase) => [testCase]),
  [IN_A_CACHE],
  [LONG_HEADS],
  [caseOf('heads of 256 in bfloat16', operands(1, 1, 18, 40, 256, 256, 'bfloat16'), plain)],
  [caseOf('heads of 256 in float32', operands(1, 1, 5, 20, 256), plain)],
  [caseOf('heads of 72 and 40', operands(1, 1, 33, 70, 72, 40, 'float16'), plain)],
  [caseOf('heads of 24 and 8, rounded to float16', operands(1, 2, 33, 70, 24, 8), plain), 'fp16'],
  [caseOf('more heads than run together', operands(1, 19, 3, 9, 8), plain)],
  [
    caseOf(
      'keys that are stored by columns',
      [
        [1, 1, 20, 16],
        [1, 1, 16, 70],
        [1, 1, 70, 16],
      ].map((shape) => input(shape, 'float16')),
      (q, k, v) => plain(q, s.transpose(k, [0, 1, 3, 2]), v),
    ),
  ],
  [
    caseOf(
      'lengths, some of them beyond the keys',
      [...operands(4, 1, 20, 150, 16, 16, 'float16'), input([4, 1, 1, 1], 'int32', [-(2 ** 31), 2 ** 31 - 1, 0, 65])],
      (q, k, v, last) => s.attention(q, k, v, { mask: s.lessEqual(s.iota(150), last), emptyRows: 'zero' }),
    ),
  ],
];

const stepOf = (testCase, precision = 'tf32') =>
  stepsOf(testCase, precision, ['scores', 'attend']).find(({ label }) => label.includes('attend'));

const FORMS = [
  { specialised: false, stacked: 2, splits: 1 },
  { specialised: true, stacked: 1, splits: 3 },
  { specialised: true, stacked: 2, splits: 1 },
  { specialised: false, stacked: 1, splits: 2 },
];

function candidateOf({ body }, { specialised, stacked, splits }) {
  const tiling = { ...attentionTiling(body.outputs[0], stacked), splits };
  return { name: s.keyOf([specialised, tiling]), ...attentionKernels(body, specialised, tiling) };
}

const runs = CASES.map(([testCase, precision]) => ({ name: testCase.name, step: stepOf(testCase, precision) }));

describe.each(DEVICES)('the attention kernels on the $where', ({ where, open }) => {
  // The host's compiler is slow, so there the steps take turns with the forms.
  const chosen = runs.map((run, i) => {
    const forms = where === 'GPU' || process.env.ALL ? FORMS : FORMS.slice((i % 2) * 2, (i % 2) * 2 + 2);
    return { ...run, candidates: forms.map((form) => candidateOf(run.step, form)) };
  });
  let device;
  const isAvailable = ({ step }) => device.precisions.includes(step.body.outputs[0].op.precision);
  beforeAll(() => {
    device = open();
    const kernels = chosen
      .filter(isAvailable)
      .flatMap(({ candidates }) => candidates.flatMap((candidate) => candidate.kernels));
    s.complete(device.context.kernels.prepare(kernels));
  }, 600_000);

  test.for(chosen)('$name', ({ step, candidates }, { skip }) => {
    skip(!isAvailable({ step }), 'this card has no Tensor Cores for that precision');
    const tolerance = TOLERANCES[step.body.outputs[0].op.precision];
    for (const candidate of candidates) checkCandidate(device, step, candidate, tolerance);
  });

  test('the kernels of a general program serve other lengths, with and without a split', () => {
    const caseAt = (queries, keys) => caseOf('', operands(1, 2, queries, keys, 8, 8, 'float16', 1), afterCache);
    const env = new s.ShapeEnv();
    const [queries, keys] = [env.variable('queries', 20), env.variable('keys', 30)];
    const shapes = [
      [1, 2, queries, 8],
      [1, 1, keys, 8],
      [1, 1, keys, 8],
    ];
    const general = attentionKernels(generalStepOf(env, shapes, afterCache), false);
    const joined = [
      [2, 3],
      [3, 530],
      [257, 260],
    ].map((sizes) => {
      const candidate = boundCandidate(general, new s.Binding(env, sizes));
      checkCandidate(device, stepOf(caseAt(...sizes)), candidate, TOLERANCES.fp16);
      return candidate.kernels[1].blocks > 0;
    });
    expect(joined).toEqual([false, true, false]);
  });

  test('tiles that no row sees are not read', () => {
    const precision = device.precisions.includes('tf32') ? 'tf32' : 'fp16';
    const seen = (key) => key >= 128 && key < 192;
    const step = stepOf(
      caseOf('window', operands(1, 1, 16, 320, 16), (q, k, v) =>
        s.attention(q, k, v, { mask: s.and(s.lessEqual(130, s.iota(320)), s.less(s.iota(320), 190)) }),
      ),
      precision,
    );
    const data = step.data.map((array) =>
      array.length === 320 * 16 ? array.map((x, i) => (seen(Math.floor(i / 16)) ? x : Number.NaN)) : array,
    );
    checkCandidate(device, { ...step, data }, candidateOf(step, FORMS[0]), TOLERANCES[precision]);
  });
});

test('keys and values are copied asynchronously through the views of a cache', () => {
  const [{ body }] = candidateOf(stepOf(IN_A_CACHE), FORMS[0]).kernels;
  expect(body.match(/copy_async/g)).toHaveLength(5);
});

test('few queries split their keys, and many do not', () => {
  const splitsOf = (heads, queries, keys) => {
    const parameters = [queries, keys, keys].map((n) => s.parameter({ shape: [1, heads, n, 64], dtype: 'float16' }));
    const { main } = s.complete(
      s.compileGraph({ parameters, outputs: [plain(...parameters)] }, 'tf32', s.targetWith(['scores', 'attend'])),
    );
    return attentionTiling(s.inflate(main.program.steps.at(-1).body).outputs[0]).splits;
  };
  expect([splitsOf(8, 64, 8192), splitsOf(8, 64, 300), splitsOf(32, 2048, 2048)]).toEqual([32, 1, 1]);
});

test.each([
  [75, 'attention: deep, in float16', 64],
  [86, 'heads of 256 in float32', 99],
  [120, 'attention: a window and sinks', 99],
])('on sm_%i, %s compiles and fits in %i KB', { timeout: 120_000 }, (architecture, name, limit) => {
  const { kernels } = candidateOf(runs.find((run) => run.name === name).step, { ...FORMS[0], splits: 2 });
  const results = compileWithNvrtc(
    kernels.map(({ source }) => PRELUDE + source),
    architecture,
  );
  expect(results.filter((result) => typeof result === 'string')).toEqual([]);
  expect(kernels[0].sharedBytes).toBeLessThanOrEqual(limit << 10);
});
