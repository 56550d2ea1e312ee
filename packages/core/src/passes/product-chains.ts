import { isHalf } from '../dtype.js';
import { countUses, type Graph, rewrite } from '../graph.js';
import type { ElementwiseName } from '../primitives/elementwise.js';
import { reshape } from '../primitives/views.js';
import type { Dim } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';

/** A binary op that is the only user of a product's result. */
export interface Link {
  readonly name: ElementwiseName;
  /** The op's other operand, as rewritten, and how many users it has. */
  readonly other: Value;
  readonly otherUses: number;
  readonly productIsFirst: boolean;
  /** `other` as [channels], if it varies along the product's last axis alone. */
  readonly perChannel: Value | undefined;
}

export interface ChainRule<State> {
  /** Whether a chain goes on where a 16-bit result is widened to float32. */
  readonly throughCasts?: boolean;
  /** The state of a bare convolution or matrix product, or nothing to leave it alone. */
  start(product: Value): State | undefined;
  /** The state with one more op taken in, or nothing to end the chain. */
  extend(state: State, link: Link): State | undefined;
  build(state: State): Value;
}

interface Chain<State> {
  readonly state: State;
  readonly product: Value;
}

/**
 * Follows each product through reshapes and binary ops for as long as nothing else needs the values on the way. A
 * stretch in float32 after a 16-bit product counts only if it comes back to that type.
 */
export function rewriteProductChains<State>(graph: Graph, rule: ChainRule<State>): Graph {
  const uses = countUses(graph);
  const chains = new Map<Value, Chain<State>>();
  const openChain = (value: Value) => (uses.get(value) === 1 ? chains.get(value) : undefined);

  return rewrite(graph, (value, original) => {
    const { op } = value;
    if (op.kind === 'conv' || op.kind === 'matmul') {
      const state = rule.start(value);
      if (state) chains.set(original, { state, product: value });
    } else if (op.kind === 'reshape') {
      const chain = openChain(original.inputs[0]);
      if (chain) chains.set(original, chain);
    } else if (op.kind === 'cast' && rule.throughCasts) {
      const chain = openChain(original.inputs[0]);
      const dtype = chain?.product.dtype;
      if (!chain || !dtype || !isHalf(dtype) || ![dtype, 'float32'].includes(value.dtype)) return value;
      chains.set(original, chain);
      if (value.dtype === dtype) return reshape(rule.build(chain.state), value.dims);
    } else if (op.kind === 'elementwise' && value.inputs.length === 2) {
      // Extending the later product keeps the steps in the order in which they were recorded.
      for (const side of original.inputs[0].serial > original.inputs[1].serial ? [0, 1] : [1, 0]) {
        const chain = openChain(original.inputs[side]);
        if (!chain || value.inputs[side].numel !== value.numel) continue;
        const { product } = chain;
        const channels = product.dims[product.rank - 1];
        const other = value.inputs[1 - side];
        const lastAxis = ({ dims }: Value): Dim => dims.at(-1) ?? 1;
        const aligned = other.numel === channels && lastAxis(other) === channels && lastAxis(value) === channels;
        const state = rule.extend(chain.state, {
          name: op.name,
          other,
          otherUses: uses.get(original.inputs[1 - side]) as number,
          productIsFirst: side === 0,
          perChannel: aligned ? reshape(other, [channels]) : undefined,
        });
        if (state) {
          chains.set(original, { state, product });
          return value.dtype === product.dtype ? reshape(rule.build(state), value.dims) : value;
        }
      }
    }
    return value;
  });
}
