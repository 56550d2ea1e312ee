// Spoils the arguments of the cases that PyTorch checks, so that a new op is covered with no further work.

import { expect, test } from 'vitest';
import * as sn from '../index.js';
import { CASES } from '../testing/pytorch/cases.mjs';
import { mapInputs } from '../testing/pytorch/inputs.mjs';
import * as ops from './index.js';

const OPS = { ...ops };
const DTYPES = { float: 'float32', constant: 'float32', integer: 'int32', signed: 'int32' };

const disposed = sn.ones([2]);
disposed.dispose();
const NEVER_RIGHT = ['one', { misspelt: 1 }, ['1'], () => 1, disposed];
const SOMETIMES_RIGHT = [null, undefined, 0, -7, 1.5, Number.NaN, Infinity, 1n, true, [], sn.tensor(1), sn.zeros([0])];

function argumentsOf(args, shapeOf = (shape) => shape) {
  let place = 0;
  return mapInputs(args, (input) => {
    const [shape, dtype, elements] = [
      shapeOf(input.shape),
      DTYPES[input.dtype] ?? input.dtype,
      input.elements(place++),
    ];
    return shape.includes(0) ? sn.zeros(shape, dtype) : sn.tensor(elements, { shape, dtype });
  });
}

/** Every part of the arguments at any depth, with a function that gives the arguments with that part replaced. */
function* partsOf(tree) {
  if (typeof tree !== 'object' || tree instanceof sn.Tensor) return;
  for (const [key, part] of Object.entries(tree)) {
    const put = (item) => (Array.isArray(tree) ? tree.with(key, item) : { ...tree, [key]: item });
    yield { path: key, part, put };
    for (const inner of partsOf(part)) {
      yield { path: `${key}.${inner.path}`, part: inner.part, put: (item) => put(inner.put(item)) };
    }
  }
}

function outcomeOf(op, args) {
  try {
    sn.scope(() => {
      const result = OPS[op](...args);
      for (const y of result instanceof sn.Tensor ? [result] : Object.values(result)) y.dataSync();
    });
    return 'accepted';
  } catch (error) {
    return error instanceof sn.SinterError && error.message.startsWith(`${op}: `) ? 'rejected' : String(error);
  }
}

test.each([...new Set(CASES.map(([op]) => op))])('%s works, or says what is wrong', (op) =>
  sn.scope(() => {
    const [faults, tried] = [[], new Set()];
    const attempt = (what, args, ...allowed) => {
      const outcome = outcomeOf(op, args);
      if (!allowed.includes(outcome)) faults.push(`${what}: ${outcome}`);
    };
    for (const [, args] of CASES.filter(([name]) => name === op)) {
      for (const { path, part, put } of partsOf(argumentsOf(args))) {
        const place = `${part?.constructor.name} at ${path}`;
        if (tried.has(place)) continue;
        tried.add(place);
        for (const [i, item] of NEVER_RIGHT.entries()) attempt(`wrong ${i} for ${place}`, put(item), 'rejected');
        for (const [i, item] of SOMETIMES_RIGHT.entries())
          attempt(`odd ${i} for ${place}`, put(item), 'rejected', 'accepted');
        if (part instanceof sn.Tensor) attempt(`null for ${place}`, put(null), 'rejected');
      }
      for (const length of [1, 2, 3, 4]) {
        const emptied = argumentsOf(args, (shape) => shape.map((size) => (size === length ? 0 : size)));
        attempt(`empty axes for those of ${length}`, emptied, 'rejected', 'accepted');
      }
    }
    expect(faults).toEqual([]);
  }),
);
