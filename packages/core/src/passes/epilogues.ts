import { isFloat } from '../dtype.js';
import { behindReshapes, type Graph } from '../graph.js';
import { type Epilogue, isProduct, type OpOf } from '../op.js';
import { hasEpilogue } from '../primitives/decompose.js';
import { reshape } from '../primitives/views.js';
import { Value } from '../value.js';
import { type Link, rewriteProductChains } from './product-chains.js';
import { isLiteral } from './simplify.js';

interface Fused {
  readonly product: Value;
  readonly bias?: Value;
  readonly residual?: Value;
  readonly clamp: Epilogue['clamp'];
}

/** A residual must lie in memory. One that would be stored only for this is better left to an elementwise kernel. */
function isStoredAnyway({ other, otherUses }: Link): boolean {
  const { op } = behindReshapes(other);
  return otherUses > 1 || op.kind === 'parameter' || isProduct(op);
}

function extend(fused: Fused, link: Link): Fused | undefined {
  const { name, other, perChannel } = link;
  if (fused.clamp === 'relu' && name === 'minimum' && isLiteral(other, 6)) return { ...fused, clamp: 'relu6' };
  if (fused.clamp !== 'none') return undefined;
  if (name === 'maximum' && isLiteral(other, 0)) return { ...fused, clamp: 'relu' };
  if (name !== 'add') return undefined;
  if (perChannel && !fused.bias) return { ...fused, bias: perChannel };
  if (other.numel === fused.product.numel && !fused.residual && isStoredAnyway(link)) {
    return { ...fused, residual: reshape(other, fused.product.dims) };
  }
  return undefined;
}

function build({ product, bias, residual, clamp }: Fused): Value {
  const epilogue = { bias: bias !== undefined, residual: residual !== undefined, clamp };
  const inputs = [...product.inputs, bias, residual].filter((input) => input !== undefined);
  return new Value({ ...(product.op as OpOf<'conv' | 'matmul'>), epilogue }, inputs, product.dims, product.dtype);
}

/**
 * Moves the bias, the residual and the ReLU that follow a product into it, where NVIDIA's libraries apply them free.
 */
export function fuseEpilogues(graph: Graph): Graph {
  const start = (product: Value): Fused | undefined =>
    isFloat(product.dtype) && !hasEpilogue(product.op) ? { product, clamp: 'none' } : undefined;
  return rewriteProductChains(graph, { start, extend, build });
}
