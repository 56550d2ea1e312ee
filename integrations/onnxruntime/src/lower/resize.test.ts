import { describe, expect, it } from 'vitest';
import { explain } from '../index.js';
import { fixed, floats, longs, model, node, noise, single } from '../testing/models.js';
import {
  compilesSince,
  expectOpParity,
  expectParity,
  expectPrograms,
  onCpu,
  onSinter,
  runOp,
} from '../testing/sessions.js';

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

const TRANSFORMS = [
  'half_pixel',
  'half_pixel_symmetric',
  'pytorch_half_pixel',
  'tf_half_pixel_for_nn',
  'asymmetric',
  'align_corners',
  'tf_crop_and_resize',
];
const ROUNDINGS = ['round_prefer_floor', 'round_prefer_ceil', 'floor', 'ceil'];
const LENGTHS = Array.from({ length: 32 }, (_, i) => i + 1);
const ramp = (length) =>
  floats(
    Array.from({ length }, (_, i) => i),
    [1, 1, length],
  );

/** Resizes a last axis of any length, to a size or by a scale that comes with the run. */
function resizing(attributes, by = 'sizes') {
  const target = by === 'sizes' ? ['none', 'target'] : ['target'];
  return model({
    opset: attributes.coordinate_transformation_mode === 'tf_half_pixel_for_nn' ? 11 : 19,
    inputs: {
      x: { type: 'float32', dims: [1, 1, 'n'] },
      target: by === 'sizes' ? longs([0, 0, 0]) : floats([0, 0, 0]),
    },
    constants: { roi: floats([0, 0, 0, 1, 1, 1]), none: floats([]) },
    nodes: [node('Resize', ['x', 'roi', ...target], 'y', attributes)],
  });
}

/** Gives the feeds on which Sinter's elements are not the CPU provider's, and how many programs it compiled. */
async function mismatches(graph, feedSets) {
  const [session, reference] = [await onSinter(graph, { strict: true }), await onCpu(graph)];
  const [wrong, compiled] = [[], compilesSince(session)];
  for (const feeds of feedSets) {
    const [a, b] = [await session.run(feeds), await reference.run(feeds)].map(({ y }) => y.data.join());
    if (a !== b) wrong.push(`${feeds.x.size} to ${feeds.target.data[2]}: ${a} and ${b}`);
  }
  return { wrong: wrong.slice(0, 3).join('; '), compiled: compiled() };
}

describe.for(TRANSFORMS)('nearest by %s', (transform) => {
  const attributesOf = (rounding) => ({ coordinate_transformation_mode: transform, nearest_mode: rounding });

  it.for(ROUNDINGS)('with %s takes the same elements for all sizes up to 32, in one program', async (rounding) => {
    const pairs = LENGTHS.flatMap((from) => LENGTHS.map((to) => ({ x: ramp(from), target: longs([1, 1, to]) })));
    expect(await mismatches(resizing(attributesOf(rounding)), pairs)).toEqual({ wrong: '', compiled: 1 });
  });

  it.for(ROUNDINGS)('with %s repeats elements only where that is right', async (rounding) => {
    for (const scale of [2, 3]) {
      const operands = [ramp(5), fixed(floats([0, 0, 0, 1, 1, 1])), fixed(floats([1, 1, scale]))];
      await expectOpParity('Resize', operands, attributesOf(rounding), {
        opset: transform === 'tf_half_pixel_for_nn' ? 11 : 19,
      });
    }
  });

  it('takes scales that change, and leaves a shape that stays as it is', async () => {
    const runs = [0.7, 1, 1.1, 1.5, 2].flatMap((scale) =>
      [3, 9, 10, 21].map((n) => ({ x: ramp(n), target: floats([1, 1, scale]) })),
    );
    expect(await mismatches(resizing(attributesOf('floor'), 'scales'), runs)).toEqual({ wrong: '', compiled: 1 });
  });
});

it.for([
  { mode: 'linear' },
  { mode: 'linear', coordinate_transformation_mode: 'align_corners' },
  { mode: 'linear', antialias: 1 },
  { mode: 'cubic', antialias: 1, exclude_outside: 1 },
  { mode: 'cubic', cubic_coeff_a: -0.5, coordinate_transformation_mode: 'pytorch_half_pixel' },
  { mode: 'linear', keep_aspect_ratio_policy: 'not_larger' },
])('interpolates any size to any other in one program: %j', async (attributes) => {
  const graph = model({
    inputs: { x: { type: 'float32', dims: ['n', 2, 'h', 'w'] }, sizes: longs([0, 0]) },
    nodes: [node('Resize', ['x', '', '', 'sizes'], 'y', { ...attributes, axes: [2, 3] })],
  });
  const sizes = [
    [4, 6, 4, 6],
    [7, 5, 3, 11],
    [1, 9, 4, 9],
    [12, 13, 2, 1],
  ];
  const runs = sizes.map(([h, w, ...to], i) => ({ x: noise([1 + (i % 2), 2, h, w]), sizes: longs(to) }));
  await expectPrograms(1, graph, runs);
});

it.for(['nearest', 'linear'])('leaves a shape alone that a scale of 1.1 keeps: %s', (mode) =>
  expectOpParity('Resize', [noise([1, 1, 4, 9]), undefined, fixed(floats([1, 1, 1.1, 1.1]))], { mode }),
);
