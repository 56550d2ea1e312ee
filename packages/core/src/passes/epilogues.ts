import { type DType, isFloat } from '../dtype.js';
import { behindReshapes, type Graph } from '../graph.js';
import { type Epilogue, isContraction, type OpOf } from '../op.js';
import { hasEpilogue } from '../primitives/decompose.js';
import { and } from '../primitives/elementwise.js';
import { reshape } from '../primitives/views.js';
import { Value } from '../value.js';
import { Assumptions, biasFits, survivesFloat16 } from './assumptions.js';
import { type Link, rewriteContractionChains } from './contraction-chains.js';
import { isLiteral } from './patterns.js';
import { halfTypeOf } from './precision.js';

interface Fused {
  readonly contraction: Value;
  /** Names the assumption that its bias is modest. */
  readonly key: string;
  readonly bias?: Value;
  readonly residual?: Value;
  readonly clamp: Epilogue['clamp'];
}

/** Whether a float32 value was held in the 16-bit `dtype` just before. */
function comesFrom(value: Value, dtype: DType | undefined): boolean {
  const source = behindReshapes(value);
  return dtype !== undefined && (source.op.kind === 'cast' ? source.inputs[0].dtype : halfTypeOf(source)) === dtype;
}

/** A residual must lie in memory. One that would be stored only for this is better left to an elementwise kernel. */
function isStoredAnyway({ other, otherUses }: Link): boolean {
  const { op } = behindReshapes(other);
  return otherUses > 1 || op.kind === 'parameter' || isContraction(op);
}

function build({ contraction, bias, residual, clamp }: Fused): Value {
  const epilogue = { bias: bias !== undefined, residual: residual !== undefined, clamp };
  const inputs = [...contraction.inputs, bias, residual].filter((input) => input !== undefined);
  return new Value(
    { ...(contraction.op as OpOf<'conv' | 'matmul'>), epilogue },
    inputs,
    contraction.dims,
    contraction.dtype,
  );
}

/**
 * Moves the bias, the residual and the ReLU that follow a contraction into it, where NVIDIA's libraries apply them free.
 * They apply them in the contraction's type. So a float32 contraction that is computed in 16 bits takes only a constant bias,
 * which it assumes to be modest, or a term that had that type already, if the sum is rounded to it anyway.
 */
export function fuseEpilogues(graph: Graph, assumptions = new Assumptions()): Graph {
  const start = (contraction: Value, index: number): Fused | undefined =>
    isFloat(contraction.dtype) && !hasEpilogue(contraction.op)
      ? { contraction, key: `bias ${index}`, clamp: 'none' }
      : undefined;

  function withTerm(fused: Fused, link: Link): Fused | undefined {
    const { contraction, key } = fused;
    const { other, perChannel: bias, isWider } = link;
    const half = halfTypeOf(contraction);
    const isLossless = !half || (!isWider && comesFrom(other, half));
    if (bias && !fused.bias) {
      if (isLossless) return { ...fused, bias };
      if (!bias.invariant || !assumptions.allows(key)) return undefined;
      const fits = biasFits(bias, half);
      assumptions.assume(key, isWider && half === 'float16' ? and(fits, survivesFloat16(bias)) : fits);
      return { ...fused, bias };
    }
    const isResidual =
      other.numel === contraction.numel && !fused.residual && (half ? isLossless : isStoredAnyway(link));
    return isResidual ? { ...fused, residual: reshape(other, contraction.dims) } : undefined;
  }

  function extend(fused: Fused, link: Link): Fused | undefined {
    const { name, other } = link;
    if (fused.clamp === 'relu' && name === 'minimum' && isLiteral(other, 6)) return { ...fused, clamp: 'relu6' };
    if (fused.clamp !== 'none') return undefined;
    if (name === 'maximum' && isLiteral(other, 0)) return { ...fused, clamp: 'relu' };
    return name === 'add' ? withTerm(fused, link) : undefined;
  }

  return rewriteContractionChains(graph, { start, extend, build });
}
