import * as s from '@sinter/core';
import { expect, test } from 'vitest';
import { configureForTest, freshScope } from '../testing/scope.js';

const weight = (scope, shape, fill) => scope.runtime.markWeight(scope.filled(shape, fill));

/** The first result of some dense layers in a row, and their steps. */
function run(scope, ...layers) {
  let y;
  const steps = scope.runtime.explain(() => {
    y = scope.hold(layers.reduce((x, [w, bias]) => s.add(s.matmul(x, w), bias), scope.filled([2, 8], 1)));
  });
  return [scope.read(y)[0], ...steps.map(({ ops }) => ops).filter((ops) => ops.startsWith('matmul'))];
}

test('only the layer whose weights fail goes without its fusion', () => {
  configureForTest({ precision: 'fp16' });
  const scope = freshScope();
  const [w, modest, large] = [weight(scope, [8, 8], 1), weight(scope, [8], 2), weight(scope, [8], 1e5)];
  expect(run(scope, [w, modest], [w, weight(scope, [8], 2)])).toEqual([82, 'matmul+bias', 'matmul+bias']);
  const unfused = [100_080, 'matmul+bias', 'matmul'];
  expect([run(scope, [w, modest], [w, large]), run(scope, [w, modest], [w, large])]).toEqual([unfused, unfused]);
  expect(scope.compiled).toBe(2);
});

test.each([
  [false, 'matmul'],
  [true, 'matmul+bias'],
])(
  'with deterministic %s, weights that change at each step get %s, and are fused once they last',
  (deterministic, step) => {
    configureForTest({ precision: 'fp16', deterministic });
    const scope = freshScope();
    const w = weight(scope, [8, 8], 1);
    let bias = weight(scope, [8], 0);
    const training = s.axesUpTo(8).map((turn) => {
      scope.release(bias);
      bias = weight(scope, [8], turn);
      return run(scope, [w, bias]);
    });
    expect([training[0], training[7]]).toEqual([
      [8, 'matmul+bias'],
      [15, step],
    ]);
    expect(
      s
        .axesUpTo(70)
        .map(() => run(scope, [w, bias]))
        .at(-1),
    ).toEqual([15, 'matmul+bias']);
  },
);
