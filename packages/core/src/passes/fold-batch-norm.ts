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
import { type Link, rewriteContractionChains, storedTypeOf } from './contraction-chains.js';

/** contraction · scale + shift, where each of those is one float32 for each channel. */
interface Affine {
  readonly contraction: Value;
  /** Names the assumption that they are in range. */
  readonly key: string;
  readonly scale?: Value;
  readonly shift?: Value;
  /** Whether the shift is other than one term of the contraction's own dtype. */
  readonly isDerived?: boolean;
}

const channelAxisOf = ({ op }: Value): number => (op.kind === 'matmul' ? (op.transposeB ? 1 : 2) : 0);

/** The size of the largest weight of each channel. */
function topWeightsOf(contraction: Value): Value {
  const weights = contraction.inputs[1];
  const axes = axesUpTo(weights.rank).filter((axis) => axis !== channelAxisOf(contraction));
  return reshape(reduce('max', abs(widen(weights)), axes), [-1]);
}

function withScaledWeights(contraction: Value, scale: Value): Value {
  const [x, weights] = contraction.inputs;
  const along = weights.dims.map((size, axis) => (axis === channelAxisOf(contraction) ? size : 1));
  const scaled = mul(widen(weights), reshape(scale, along));
  return new Value(contraction.op, [x, cast(scaled, weights.dtype)], contraction.dims, contraction.dtype);
}

function extend(affine: Affine, { name, perChannel, contractionIsFirst }: Link): Affine | undefined {
  const { contraction, scale, shift } = affine;
  if (!perChannel?.invariant) return undefined;
  if (name === 'add' || (name === 'sub' && contractionIsFirst)) {
    const term = name === 'add' ? widen(perChannel) : neg(widen(perChannel));
    const isDerived = shift !== undefined || perChannel.dtype !== contraction.dtype;
    return { ...affine, shift: shift ? add(shift, term) : term, isDerived };
  }
  if (perChannel.dtype !== 'float32' || !(name === 'mul' || (name === 'div' && contractionIsFirst))) return undefined;
  return {
    ...affine,
    scale: elementwise(name, [scale ?? literal(1, 'float32'), perChannel]),
    shift: shift && elementwise(name, [shift, perChannel]),
    isDerived: shift !== undefined,
  };
}

/**
 * Folds constant scales and shifts of each channel, which is what an inference batch norm is, into the weights of the
 * contraction before them and one bias. It assumes that those stay in range. In 16 bits it takes only scales that are
 * applied in float32, and in float16 only if the scaled result is rounded to that type anyway.
 */
export function foldBatchNorm(graph: Graph, assumptions = new Assumptions()): Graph {
  function start(contraction: Value, index: number): Affine | undefined {
    const [{ dtype, invariant }, key] = [contraction.inputs[1], `fold ${index}`];
    const suits = (dtype === 'float32' || isHalf(dtype)) && invariant && !hasEpilogue(contraction.op);
    return suits && assumptions.allows(key) ? { contraction, key } : undefined;
  }

  function build({ contraction, key, scale, shift, isDerived }: Affine, isWider: boolean): Value | undefined {
    const dtype = storedTypeOf(contraction);
    if (scale && isWider && dtype === 'float16') return undefined;
    const conditions = [
      ...(scale ? [scaleFits(topWeightsOf(contraction), scale, dtype)] : []),
      ...(shift && isDerived ? [biasFits(shift, contraction.dtype)] : []),
    ];
    if (conditions.length > 0) assumptions.assume(key, conditions.reduce(and));
    const scaled = scale ? withScaledWeights(contraction, scale) : contraction;
    return shift ? add(scaled, cast(shift, contraction.dtype)) : scaled;
  }

  return rewriteContractionChains(graph, { throughCasts: true, start, extend, build });
}
