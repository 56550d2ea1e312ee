import * as core from '@sinter/core';
import { checkOptions, invalid, show, type Value } from '@sinter/core';
import { checkChoice, checkCount, checkFlag, checkFloat, checkNumber } from '../arguments.js';
import { record, recordOn } from '../record.js';
import type { Tensor } from '../tensor.js';
import { conversionsOf, type Layout } from './layout.js';
import { forEachAxis, type Size } from './sliding.js';

/** The number of spatial axes that a mode is for, where its name says. */
const MODES = {
  nearest: undefined,
  'nearest-exact': undefined,
  linear: undefined,
  bilinear: 2,
  trilinear: 3,
  bicubic: 2,
} as const;

/** The options of `interpolate`. It takes either `size` or `scale`. */
export interface InterpolateOptions {
  /** The result's spatial axes. */
  readonly size?: Size;
  /** What each spatial axis is multiplied by, and then rounded down. */
  readonly scale?: Size;
  /** `nearest` by default. `linear` serves any number of axes. */
  readonly mode?: keyof typeof MODES;
  /** The centres of the corner elements coincide. By default their outer edges do. It is not for the nearest modes. */
  readonly alignCorners?: boolean;
  /** `channels-first` by default. */
  readonly layout?: Layout;
}

interface AxisChange {
  readonly axis: number;
  readonly from: number;
  readonly to: number;
  readonly scale: number;
}

function changesOf(op: string, spatial: readonly number[], { size, scale }: InterpolateOptions): AxisChange[] {
  if ((size === undefined) === (scale === undefined)) invalid(op, 'it takes either a size or a scale');
  const name = size === undefined ? 'scale' : 'size';
  return forEachAxis(op, name, (size ?? scale) as Size, spatial.length).map((given, i) => {
    const from = spatial[i];
    checkNumber(op, `the ${name}`, given, 'more than zero');
    const to = checkCount(op, "each of the result's lengths", size === undefined ? Math.floor(from * given) : given, 1);
    if (from === 0) invalid(op, `the spatial axes ${show(spatial)} have no elements to interpolate`);
    return { axis: i + 1, from, to, scale: size === undefined ? given : to / from };
  });
}

/** Which element is nearest depends on how its position is rounded, so the arithmetic is PyTorch's, in float32. */
function nearestAlong(x: Value, { axis, from, to, scale }: AxisChange, isExact: boolean): Value {
  const repeats = Number.isInteger(scale) || (!isExact && (to === from || to === 2 * from));
  if (repeats) return core.repeatEach(x, axis, to / from);
  const at = core.cast(core.iota(to), 'float32');
  const sources = core.floor(core.mul(isExact ? core.add(at, 0.5) : at, 1 / scale));
  return core.gather(x, core.cast(sources, core.indexTypeFor(from)), axis);
}

/**
 * Resizes the one to three spatial axes of [N, C, ...spatial].
 *
 * @example
 * features.interpolate({ scale: 2, mode: 'bilinear' });
 */
export function interpolate(x: Tensor, options: InterpolateOptions): Tensor {
  const op = 'interpolate';
  checkOptions(op, options, ['size', 'scale', 'mode', 'alignCorners', 'layout']);
  const mode = checkChoice(op, 'the mode', options.mode ?? 'nearest', Object.keys(MODES) as (keyof typeof MODES)[]);
  const alignCorners = checkFlag(op, 'alignCorners', options.alignCorners);
  const isNearest = mode.startsWith('nearest');
  if (alignCorners && isNearest) invalid(op, `alignCorners is not for the mode '${mode}'`);
  const { enter, leave } = conversionsOf(op, options.layout);
  return recordOn(op, x, (value) => {
    const axes = value.rank - 2;
    if (axes < 1 || axes > 3 || axes !== (MODES[mode] ?? axes)) {
      invalid(
        op,
        `'${mode}' takes a batch, channels and ${MODES[mode] ?? '1 to 3'} spatial axes, not ${show(value.shape)}`,
      );
    }
    const image = enter(value);
    const changes = changesOf(op, image.shape.slice(1, -1), options).filter(
      // As in PyTorch, a scale too small to change a length still moves the elements, in some modes.
      ({ from, to, scale }) => scale !== 1 && (from !== to || !mode.endsWith('linear')),
    );
    if (isNearest) return leave(changes.reduce((y, change) => nearestAlong(y, change, mode !== 'nearest'), image));
    const dtype = core.accumulatorOf(checkFloat(op, image).dtype);
    const scaled = changes.map((change) => ({
      ...change,
      scale: { host: change.scale, device: core.literal(change.scale, dtype) },
    }));
    return leave(
      core.resize(image, scaled, {
        interpolation: mode === 'bicubic' ? 'cubic' : 'linear',
        transform: alignCorners ? 'alignCorners' : 'halfPixel',
        rounding: 'floor',
        cubicCoefficient: -0.75,
        antialias: false,
        excludeOutside: false,
        fill: 0,
      }),
    );
  });
}

const SAMPLINGS = { bilinear: 'linear', nearest: 'nearest', bicubic: 'cubic' } as const;

/** Coordinates, mirrored into −1 … 1. */
function reflected(points: Value): Value {
  const phase = core.mod(core.add(points, 1), core.literal(4, points.dtype));
  return core.where(core.lessEqual(core.abs(points), 1), points, core.sub(1, core.abs(core.sub(phase, 2))));
}

/** The options of `gridSample`. */
export interface GridSampleOptions {
  /** `bilinear` by default, which for a volume is trilinear. */
  readonly mode?: keyof typeof SAMPLINGS;
  /** What lies outside the input: `zeros` by default, its `border`, or its `reflection`. */
  readonly padding?: 'zeros' | 'border' | 'reflection';
  /** −1 and 1 are the centres of the corner elements. By default they are their outer edges. */
  readonly alignCorners?: boolean;
  /** That of the input and the result, `channels-first` by default. */
  readonly layout?: Layout;
}

/**
 * Samples images [N, C, H, W] at the points of `grid`, [N, rows, columns, 2], giving [N, C, rows, columns]; and volumes
 * likewise. A point lists its coordinates innermost first, as (x, y), each from −1 to 1.
 */
export function gridSample(x: Tensor, grid: Tensor, options: GridSampleOptions = {}): Tensor {
  const op = 'gridSample';
  checkOptions(op, options, ['mode', 'padding', 'alignCorners', 'layout']);
  const mode = checkChoice(op, 'the mode', options.mode ?? 'bilinear', ['bilinear', 'nearest', 'bicubic'] as const);
  const padding = checkChoice(op, 'the padding', options.padding ?? 'zeros', [
    'zeros',
    'border',
    'reflection',
  ] as const);
  const alignCorners = checkFlag(op, 'alignCorners', options.alignCorners);
  const extension = ({ zeros: 'zeros', border: 'edge', reflection: alignCorners ? 'reflect' : 'symmetric' } as const)[
    padding
  ];
  const { enter, leave } = conversionsOf(op, options.layout);
  return record(op, [x, grid], (from) => {
    const [images, points] = [x, grid].map((given) => checkFloat(op, from.tensor(given)));
    if (images.rank !== 4 && images.rank !== 5) invalid(op, `it takes images or volumes, not ${show(images.shape)}`);
    // Which way a tie is rounded depends on the side of the mirror that it is on.
    const wide = mode === 'nearest' && padding === 'reflection' ? reflected(core.widen(points)) : core.widen(points);
    return leave(core.gridSample(enter(images), wide, SAMPLINGS[mode], extension, alignCorners));
  });
}
