import type { DType, Float8, Scalar } from './dtype.js';
import type { ErrorCode } from './errors.js';
import type { FlatGraph } from './graph.js';
import type { EnginePolicy } from './policy.js';
import type { ElementwiseName } from './primitives/elementwise.js';
import * as dim from './symbolic/dim.js';
import type { Dim, Dims } from './symbolic/shape-env.js';

export * from './memory-budget.js';

/** Elements added before and after, for each axis that is padded. */
export type Pads<Size extends Dim = number> = readonly (readonly [Size, Size])[];

/** How a window slides over the spatial axes of a channels-last tensor. */
export interface Sliding {
  readonly strides: readonly number[];
  readonly dilations: readonly number[];
  readonly pads: Pads;
}

/** What follows a contraction: add a bias, add a residual, then clamp. The first two are extra inputs, in that order. */
export interface Epilogue {
  readonly bias: boolean;
  readonly residual: boolean;
  readonly clamp: 'none' | 'relu' | 'relu6';
}

/** How a float32 contraction is computed. A device meets only `exact` and `tf32`: the precision passes settle the others. */
export type MathMode = 'auto' | 'exact' | 'tf32' | 'fp16' | 'bf16';

/**
 * A `weight` seldom changes, so work that depends only on weights is done once. A `scalar` is small, and reaches the
 * device together with the run.
 */
export type Role = 'input' | 'weight' | 'scalar';

export type Combiner = 'sum' | 'prod' | 'max' | 'min';
export type Reducer = Combiner | 'argmax' | 'argmin';

/** Its engine settings, where it has any, take the place of the program's. */
export interface Convolution extends Sliding, Partial<EnginePolicy> {
  readonly groups: number;
  readonly math: MathMode;
}

/** For a convolution of bytes. */
export interface ByteOptions {
  /** What the padding holds, if not 0. */
  readonly fill?: number;
  /** The operands hold these 8-bit floats, and the result is float32. */
  readonly float8?: readonly [Float8, Float8];
}

/** How the rows of a quantised matrix are packed. */
export interface BlockFormat {
  readonly bits: number;
  /** How many neighbours in a row share a scale. */
  readonly blockSize: number;
  /** The zero point of every block, if they have none of their own. The default is the middle of the fields' range. */
  readonly zero?: number;
  /** The number that each value of a field stands for, if they are not evenly spaced. */
  readonly table?: readonly number[];
}

/** A primitive and its attributes, as plain data. The result's shape and dtype are on the value. */
export type Op =
  | { readonly kind: 'parameter'; readonly role: Role }
  | { readonly kind: 'literal'; readonly value: Scalar }
  /** A symbolic size as a scalar. */
  | { readonly kind: 'size'; readonly value: Dim }
  | { readonly kind: 'iota' }
  | { readonly kind: 'random' }
  | { readonly kind: 'elementwise'; readonly name: ElementwiseName }
  | { readonly kind: 'cast' }
  | { readonly kind: 'reshape' }
  | { readonly kind: 'broadcast' }
  | { readonly kind: 'transpose'; readonly order: readonly number[] }
  | { readonly kind: 'slice'; readonly starts: Dims; readonly steps: readonly number[] }
  | { readonly kind: 'pad'; readonly pads: Pads<Dim>; readonly fill: Scalar }
  /** One that `grows` was made by `append`. */
  | { readonly kind: 'concat'; readonly axis: number; readonly grows?: true }
  | ({ readonly kind: 'dequantize' } & BlockFormat)
  | ({ readonly kind: 'unfold'; readonly fill: Scalar } & Sliding)
  | ({ readonly kind: 'fold' } & Sliding)
  | { readonly kind: 'reduce'; readonly reducer: Reducer; readonly axes: readonly number[] }
  | { readonly kind: 'scan'; readonly combiner: Combiner; readonly axis: number }
  | { readonly kind: 'argsort'; readonly descending: boolean }
  | { readonly kind: 'gather'; readonly axis: number }
  | { readonly kind: 'scatter'; readonly combiner: Combiner }
  | { readonly kind: 'check'; readonly message: string; readonly code?: ErrorCode }
  | { readonly kind: 'call'; readonly body: FlatGraph }
  | { readonly kind: 'lstm'; readonly math: MathMode }
  | { readonly kind: 'stateScan'; readonly gated: boolean; readonly delta: boolean }
  | { readonly kind: 'matvec' }
  | { readonly kind: 'scores' }
  | {
      readonly kind: 'attend';
      /** Rows that give zeros: none, those whose scores are all −∞, or all whose softmax is NaN. */
      readonly zeroRows: 'none' | 'empty' | 'nan';
      /** The narrowest type to which the operands of both matmuls may be rounded. */
      readonly precision: 'tf32' | 'fp16' | 'bf16';
      /** What its inputs are, after the scores and the values. */
      readonly extras: readonly ('firstKey' | 'lastKey' | 'sink')[];
    }
  | {
      readonly kind: 'reduceScores';
      readonly form: 'statistics' | 'matmul' | 'transposedMatmul';
      readonly precision: 'tf32' | 'fp16' | 'bf16';
      readonly extras: readonly ('firstKey' | 'lastKey')[];
    }
  | { readonly kind: 'attentionGradient'; readonly scale: number; readonly causal: boolean }
  | { readonly kind: 'logSumExp' }
  | { readonly kind: 'pick'; readonly output: number }
  /** A user's CUDA function: see `customKernel`. Its last input holds the offsets of its outputs, then its numbers. */
  | {
      readonly kind: 'kernel';
      readonly name: string;
      readonly source: string;
      readonly gridSize: Dim;
      readonly threads: number;
      readonly zeroed: boolean;
      readonly outputs: readonly DType[];
      readonly numbers: number;
    }
  | {
      readonly kind: 'matmul';
      readonly transposeA: boolean;
      readonly transposeB: boolean;
      readonly math: MathMode;
      readonly epilogue: Epilogue;
      /** The operands are bytes that hold these 8-bit floats, and the result is float32. */
      readonly float8?: readonly [Float8, Float8];
    }
  | ({ readonly kind: 'conv'; readonly epilogue: Epilogue } & Convolution & ByteOptions)
  | ({ readonly kind: 'convData' } & Convolution)
  | ({ readonly kind: 'convFilter' } & Convolution);

export type OpOf<Kind extends Op['kind']> = Extract<Op, { kind: Kind }>;
/** The primitives that stand for many simple ones. A device may run them whole, or `attend` only in float16. */
export type FusedKind = 'lstm' | 'scores' | 'attend' | 'attendInFloat16' | 'attentionGradient';
export type ContractionOp = OpOf<'matmul' | 'conv' | 'convData' | 'convFilter'>;

export const isContraction = (op: Op): op is ContractionOp =>
  op.kind === 'matmul' || op.kind === 'conv' || op.kind === 'convData' || op.kind === 'convFilter';

/** A sliding window's pads are always numbers: symbolic ones become a `pad` or a `slice` beside it. */
export function hasSymbolicAttributes(op: Op): boolean {
  if (op.kind === 'slice') return !dim.areNumbers(op.starts);
  if (op.kind === 'kernel') return dim.isSymbolic(op.gridSize);
  return op.kind === 'size' || (op.kind === 'pad' && !op.pads.every(dim.areNumbers));
}

/** The name that messages and reports use. */
export function nameOf(op: Op): string {
  if (op.kind === 'elementwise') return op.name;
  if (op.kind === 'kernel') return `kernel ${op.name}`;
  return op.kind === 'reduce' ? op.reducer : op.kind;
}

/** Deep equality of plain data. It tells 0 from −0, and takes NaN as equal to itself. */
export function sameData(a: unknown, b: unknown): boolean {
  if (Object.is(a, b)) return true;
  if (typeof a !== 'object' || typeof b !== 'object' || a === null || b === null) return false;
  if (Array.isArray(a)) {
    if (!Array.isArray(b) || a.length !== b.length) return false;
    for (let i = 0; i < a.length; i++) if (!sameData(a[i], b[i])) return false;
    return true;
  }
  if (dim.isSymbolic(a)) return false;
  const [left, right] = [a as Record<string, unknown>, b as Record<string, unknown>];
  for (const key in left) if (!sameData(left[key], right[key])) return false;
  for (const key in right) if (!(key in left)) return false;
  return true;
}

/** Plain data as text, keeping the values that JSON loses: bigints, −0, NaN and the infinities. */
export function keyOf(data: unknown): string {
  if (typeof data === 'string') return JSON.stringify(data);
  if (typeof data !== 'object' || data === null) return Object.is(data, -0) ? '-0' : String(data);
  if (dim.isSymbolic(data)) return `#${data.id}`;
  let text = '';
  if (Array.isArray(data)) {
    for (let i = 0; i < data.length; i++) text += i > 0 ? `,${keyOf(data[i])}` : keyOf(data[i]);
    return `[${text}]`;
  }
  for (const name in data) text += `${text && ','}${name}:${keyOf((data as Record<string, unknown>)[name])}`;
  return `{${text}}`;
}
