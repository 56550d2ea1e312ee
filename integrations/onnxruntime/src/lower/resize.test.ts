import { expect, it } from 'vitest';
import { explain } from '../index.js';
import { fixed, floats, noise, single } from '../testing/models.js';
import { expectOpParity, expectParity, runOp } from '../testing/sessions.js';

const x = noise([1, 2, 10, 5]);

it.for([
  ['Upsample', [x], { mode: 'linear', scales: [1, 1, 1.5, 2] }, 7],
  ['Upsample', [x, floats([1, 1, 2.5, 3])], {}, 9],
  ['Resize', [x, floats([1, 1, 0.6, 2.5])], {}, 10],
  ['Resize', [x, floats([]), floats([1, 1, 2, 0.6])], { coordinate_transformation_mode: 'tf_half_pixel_for_nn' }, 11],
  // 10 times the float32 nearest to 0.7 is just under 7.
  ['Resize', [x, undefined, floats([1, 1, 0.7, 1])], { mode: 'linear' }, 19],
])('%s matches: case %#', ([op, operands, attributes, opset]) => expectOpParity(op, operands, attributes, { opset }));

it('doubles an image in one step', async () => {
  const { model, feeds } = single('Resize', [x, undefined, fixed(floats([1, 1, 2, 2]))]);
  expect(explain(await expectParity(model, feeds)).steps).toHaveLength(1);
});

it.for([0, -1, Number.NaN])('rejects a scale of %d', async (scale) => {
  await expect(runOp('Resize', [x, undefined, floats([1, 1, 2, scale])])).rejects.toThrow(/must be positive/);
});
