import { isHalf } from '../dtype.js';
import type { Graph } from '../graph.js';
import { hasEpilogue } from '../primitives/decompose.js';
import { abs, add, and, cast, elementwise, mul, neg, widen } from '../primitives/elementwise.js';
import { reduce } from '../primitives/reductions.js';
import { literal } from '../primitives/sources.js';
import { reshape } from '../primitives/views.js';
import { axesUpTo } from '../shape.js';
import { Value } from '../value.js';
import { Assumptions, biasFits, scaleFits } from './assumptions.js';
import { type Link, rewriteProductChains, storedTypeOf } from './product-chains.js';

/** product · scale + shift, where each of those is one float32 for each channel. */
interface Affine {
  readonly product: Value;
  /** Names the assumption that they are in range. */
  readonly key: string;
  readonly scale?: Value;
  readonly shift?: Value;
  /** Whether the shift is other than one term of the product's own dtype. */
  readonly isDerived?: boolean;
}

const channelAxisOf = ({ op }: Value): number => (op.kind === 'matmul' ? (op.transposeB ? 1 : 2) : 0);

/** The size of the largest weight of each channel. */
function topWeightsOf(product: Value): Value {
  const weights = product.inputs[1];
  const axes = axesUpTo(weights.rank).filter((axis) => axis !== channelAxisOf(product));
  return reshape(reduce('max', abs(widen(weights)), axes), [-1]);
}

function withScaledWeights(product: Value, scale: Value): Value {
  const [x, weights] = product.inputs;
  const along = weights.dims.map((size, axis) => (axis === channelAxisOf(product) ? size : 1));
  const scaled = mul(widen(weights), reshape(scale, along));
  return new Value(product.op, [x, cast(scaled, weights.dtype)], product.dims, product.dtype);
}

function extend(affine: Affine, { name, perChannel, productIsFirst }: Link): Affine | undefined {
  const { product, scale, shift } = affine;
  if (!perChannel?.invariant) return undefined;
  if (name === 'add' || (name === 'sub' && productIsFirst)) {
    const term = name === 'add' ? widen(perChannel) : neg(widen(perChannel));
    const isDerived = shift !== undefined || perChannel.dtype !== product.dtype;
    return { ...affine, shift: shift ? add(shift, term) : term, isDerived };
  }
  if (perChannel.dtype !== 'float32' || !(name === 'mul' || (name === 'div' && productIsFirst))) return undefined;
  return {
    ...affine,
    scale: elementwise(name, [scale ?? literal(1, 'float32'), perChannel]),
    shift: shift && elementwise(name, [shift, perChannel]),
    isDerived: shift !== undefined,
  };
}

/**
 * Folds constant scales and shifts of each channel, which is what an inference batch norm is, into the weights of the
 * product before them and one bias. It assumes that those stay in range. In 16 bits it takes only scales that are
 * applied in float32, and in float16 only if the scaled result is rounded to that type anyway.
 */
export function foldBatchNorm(graph: Graph, assumptions = new Assumptions()): Graph {
  function start(product: Value, index: number): Affine | undefined {
    const [{ dtype, invariant }, key] = [product.inputs[1], `fold ${index}`];
    const suits = (dtype === 'float32' || isHalf(dtype)) && invariant && !hasEpilogue(product.op);
    return suits && assumptions.allows(key) ? { product, key } : undefined;
  }

  function build({ product, key, scale, shift, isDerived }: Affine, isWider: boolean): Value | undefined {
    const dtype = storedTypeOf(product);
    if (scale && isWider && dtype === 'float16') return undefined;
    const conditions = [
      ...(scale ? [scaleFits(topWeightsOf(product), scale, dtype)] : []),
      ...(shift && isDerived ? [biasFits(shift, product.dtype)] : []),
    ];
    if (conditions.length > 0) assumptions.assume(key, conditions.reduce(and));
    const scaled = scale ? withScaledWeights(product, scale) : product;
    return shift ? add(scaled, cast(shift, product.dtype)) : scaled;
  }

  return rewriteProductChains(graph, { throughCasts: true, start, extend, build });
}
