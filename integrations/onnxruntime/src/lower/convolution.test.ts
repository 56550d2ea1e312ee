import { describe, expect, it } from 'vitest';
import { fixed, floats, noise } from '../testing/models.js';
import { expectOpParity, numbersOf, runOp } from '../testing/sessions.js';

describe('Conv', () => {
  it.for([
    ['1D', [2, 3, 9], [4, 3, 3], {}],
    ['2D with uneven pads', [2, 3, 7, 6], [4, 3, 3, 2], { pads: [0, 1, 2, 0], strides: [2, 1] }],
    ['3D', [1, 2, 4, 5, 4], [3, 2, 2, 3, 1], { pads: [1, 0, 0, 0, 1, 0], kernel_shape: [2, 3, 1] }],
    ['dilated', [1, 2, 9, 9], [2, 2, 3, 3], { dilations: [2, 3] }],
    ['grouped', [1, 6, 5, 5], [4, 3, 3, 3], { group: 2 }],
    ['depthwise with a multiplier', [2, 3, 5, 5], [6, 1, 3, 3], { group: 3, pads: [1, 1, 1, 1] }],
    ['SAME_UPPER', [1, 2, 6, 7], [2, 2, 3, 4], { auto_pad: 'SAME_UPPER', strides: [2, 1] }],
    ['SAME_LOWER', [1, 2, 6, 7], [2, 2, 3, 4], { auto_pad: 'SAME_LOWER', strides: [2, 1] }],
    ['VALID', [1, 2, 6, 7], [2, 2, 3, 4], { auto_pad: 'VALID' }],
    ['an empty batch', [0, 2, 4, 4], [3, 2, 3, 3], {}],
  ])('matches: %s', ([, x, w, attributes]) =>
    expectOpParity('Conv', [noise(x), fixed(noise(w)), fixed(noise([w[0]]))], attributes),
  );

  it('takes its filter as an input', () => expectOpParity('Conv', [noise([1, 2, 5, 5]), noise([3, 2, 3, 3])]));

  it('names the node and the shapes when the channels differ', async () => {
    await expect(runOp('Conv', [noise([1, 4, 5, 5]), fixed(noise([2, 3, 3, 3]))])).rejects.toThrow(
      /Conv 'y' of \[1,4,5,5\], \[2,3,3,3\]: .*takes 3 input channels but the input has 4/,
    );
  });

  it('keeps every bit of float32 under fp32', async () => {
    const identity = floats(
      Array.from({ length: 64 * 64 }, (_, i) => Number(i % 65 === 0)),
      [64, 64, 1, 1],
    );
    const y = await runOp('Conv', [floats(new Array(64 * 64).fill(1 + 2 ** -12), [1, 64, 8, 8]), fixed(identity)]);
    expect(new Set(numbersOf(y))).toEqual(new Set([1.000244140625]));
  });
});

describe('ConvTranspose', () => {
  it.for([
    ['1D', [2, 3, 5], [3, 2, 3], { strides: [2] }],
    ['2D with pads', [1, 2, 4, 3], [2, 3, 3, 3], { strides: [2, 3], pads: [1, 0, 0, 2] }],
    ['3D', [1, 2, 2, 3, 2], [2, 2, 2, 2, 2], { strides: [2, 2, 2] }],
    ['grouped', [1, 4, 3, 3], [4, 3, 2, 2], { group: 2, strides: [2, 2] }],
    ['dilated', [1, 2, 3, 3], [2, 2, 3, 2], { dilations: [2, 3] }],
    ['output_padding', [1, 2, 3, 3], [2, 2, 3, 3], { strides: [2, 3], pads: [1, 0, 1, 0], output_padding: [1, 2] }],
    ['a smaller output_shape', [1, 2, 3, 3], [2, 2, 3, 3], { strides: [2, 2], output_shape: [6, 4] }],
    ['a larger output_shape', [1, 1, 3, 3], [1, 2, 3, 3], { strides: [3, 2], output_shape: [10, 8] }],
    ['SAME_UPPER', [1, 2, 3, 3], [2, 2, 3, 4], { strides: [2, 2], auto_pad: 'SAME_UPPER' }],
    ['SAME_LOWER', [1, 2, 3, 3], [2, 2, 3, 4], { strides: [2, 2], auto_pad: 'SAME_LOWER' }],
    ['SAME with a window below the stride', [1, 2, 3, 3], [2, 2, 1, 2], { strides: [2, 3], auto_pad: 'SAME_UPPER' }],
  ])('matches: %s', ([, x, w, attributes]) => {
    const bias = noise([w[1] * (attributes.group ?? 1)]);
    return expectOpParity('ConvTranspose', [noise(x), fixed(noise(w)), fixed(bias)], attributes);
  });

  it('fills with zeros where output_padding passes the stride', async () => {
    const operands = [floats([1, 2], [1, 1, 2]), fixed(floats([1, 10], [1, 1, 2]))];
    const y = await runOp('ConvTranspose', operands, { dilations: [3], output_padding: [2] });
    expect(numbersOf(y)).toEqual([1, 2, 0, 10, 20, 0, 0]);
  });
});
