// Every op and its gradients against PyTorch in float64.

import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import * as sn from '../index.js';
import { CASES } from '../testing/pytorch/cases.mjs';
import { FIXTURES, questionOf, sketchOf } from '../testing/pytorch/fixtures.mjs';
import { inputsOf, mapInputs } from '../testing/pytorch/inputs.mjs';
import * as ops from './index.js';
import * as scaledMatmuls from './scaled-matmuls.js';

beforeAll(() => void sn.configure({ precision: 'fp32' }));

/** For ‖result − expected‖ / ‖expected‖. */
const TOLERANCES = { float64: 1e-10, float32: 1e-5, float16: 4e-3, bfloat16: 3e-2 };
const OPS = { ...ops };
const INTEGERS = ['int8', 'uint8', 'int32', 'int64'];

const lines = readFileSync(FIXTURES, 'utf8').trim().split('\n');
const fixtures = new Map(lines.map((line) => JSON.parse(line)).map((fixture) => [fixture.key, fixture]));

const isFloat = ({ dtype }) => dtype in TOLERANCES;
const follows = ({ dtype }) => ['float', 'constant', 'integer', 'signed'].includes(dtype);

function dtypesOf([, args]) {
  const kinds = inputsOf(args).map(({ dtype }) => dtype);
  if (kinds.includes('float')) return Object.keys(TOLERANCES);
  if (kinds.includes('signed')) return INTEGERS.filter((dtype) => dtype !== 'uint8');
  return kinds.includes('integer') ? INTEGERS : ['float32'];
}

function expectSketch(what, tensor, text, tolerance) {
  const [actual, expected] = [sketchOf(tensor.dataSync()), text ? text.split(' ').map(Number) : []];
  const misses = expected.map((y, i) => (actual[i] === y || Object.is(actual[i], y) ? 0 : actual[i] - y));
  const error = Math.hypot(...misses) / Math.max(Math.hypot(...expected.filter(Number.isFinite)), 1 / 64);
  expect(actual).toHaveLength(expected.length);
  expect(error, `${what}: ${actual.slice(0, 6)} against ${expected.slice(0, 6)}`).toBeLessThanOrEqual(tolerance);
}

/** One number that every element of the tensors counts towards, as in answer.py. */
const weighed = (tensors) =>
  tensors
    .map((y, k) => {
      const weights = Array.from({ length: y.size }, (_, i) => (2 * ((i * 7 + k * 5) % 13) - 11) / 8);
      return sn.sum(sn.mul(sn.cast(y, 'float64'), sn.tensor(weights, { shape: y.shape, dtype: 'float64' })));
    })
    .reduce((a, b) => sn.add(a, b));

/** The results, and for each order of derivative the gradients of the float inputs. */
function evaluate([op, args], tensors, orders) {
  const kinds = inputsOf(args).map(({ dtype }) => dtype);
  const apply = (sources) => {
    let [place, source] = [-1, 0];
    const result = OPS[op](...mapInputs(args, () => (kinds[++place] === 'float' ? sources[source++] : tensors[place])));
    return result instanceof sn.Tensor ? [result] : Object.values(result);
  };
  const sources = tensors.filter((_, i) => kinds[i] === 'float');
  const floats = (given) => apply(given).filter(isFloat);
  const first = sn.grad((given) => weighed(floats(given)));
  const ofSquares = sn.grad((given) => weighed(floats(given).map((y) => sn.square(y))));
  const second = sn.grad((given) => weighed(ofSquares(given)));
  return { sources, results: apply(sources), gradients: [first, second].slice(0, orders).map((f) => f(sources)) };
}

function check(row, dtype, prepare) {
  const [, args, , { gives } = {}] = row;
  const fixture = fixtures.get(questionOf(row).key);
  expect(fixture, 'the case has changed: run make-fixtures.mjs').toBeDefined();
  const tensors = inputsOf(args).map((input, place) =>
    sn.tensor(input.elements(place), { shape: input.shape, dtype: follows(input) ? dtype : input.dtype }),
  );
  const orders = Math.min(fixture.gradients.length, dtype === 'float64' && sn.device().kind === 'cpu' ? 2 : 1);
  const { sources, results, gradients } = prepare((given) => evaluate(row, given, orders))(tensors);

  expect(results.map(({ shape }) => shape)).toEqual(fixture.results.map(([, shape]) => shape));
  for (const [i, [kind, , sketch]] of fixture.results.entries()) {
    const named = Array.isArray(gives) ? gives[i] : gives;
    const float = named === 'wide' ? (dtype === 'float64' ? dtype : 'float32') : (named ?? dtype);
    expect(results[i].dtype).toMatch({ float: new RegExp(`^${float}$`), integer: /int/, bool: /bool/ }[kind]);
    expectSketch(`result ${i}`, results[i], sketch, kind === 'float' ? TOLERANCES[float] : 0);
  }
  for (const [order, ofOrder] of gradients.entries()) {
    expect(ofOrder.map((d) => [d.dtype, d.shape])).toEqual(sources.map((x) => [x.dtype, x.shape]));
    for (const [i, gradient] of ofOrder.entries()) {
      expectSketch(`gradient ${i} of order ${order + 1}`, gradient, fixture.gradients[order][i], TOLERANCES[dtype]);
    }
  }
}

const recorded = (work) => (given) => sn.scope(() => work(given));

describe.each([...Object.keys(TOLERANCES), ...INTEGERS])('in %s', (dtype) => {
  for (const row of CASES.filter((each) => dtypesOf(each).includes(dtype))) {
    // Compiling turns numbers into literals and keeps indices from the host, so the two ways take different paths.
    const prepare = ['float32', 'bfloat16', 'uint8', 'int64'].includes(dtype) ? sn.compile : recorded;
    test(`${row[0]} as ${row[2]}`, () => sn.scope(() => check(row, dtype, prepare)));
  }
});

test('every op has a case', () => {
  // PyTorch has no float64 form of the scaled matmuls, which are checked in their own file.
  const covered = new Set(['grad', 'valueAndGrad', ...Object.keys(scaledMatmuls), ...CASES.map(([op]) => op)]);
  expect(Object.keys(OPS).filter((op) => !covered.has(op))).toEqual([]);
});
