import { type DType, isHalf } from '../dtype.js';
import { countUses, type Graph, rewrite, traverse } from '../graph.js';
import type { ElementwiseName } from '../primitives/elementwise.js';
import { reshape } from '../primitives/views.js';
import type { Dim } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { narrowedValuesOf } from './narrowed-values.js';
import { halfTypeOf } from './precision.js';

/** A binary op that is the only user of a contraction's result. */
export interface Link {
  readonly name: ElementwiseName;
  /** The op's other operand, as rewritten, and how many users it has. */
  readonly other: Value;
  readonly otherUses: number;
  readonly contractionIsFirst: boolean;
  /** `other` as [channels], if it varies along the contraction's last axis alone. */
  readonly perChannel: Value | undefined;
  /** Whether the op's result has more range than the type that the contraction writes, and some reader would see that. */
  readonly isWider: boolean;
}

export interface ChainRule<State> {
  /** Whether a chain goes on where a 16-bit result is widened to float32. */
  readonly throughCasts?: boolean;
  /**
   * The state of a bare convolution or matmul, or nothing to leave it alone. `index` counts those of the graph,
   * and does not depend on what has been fused.
   */
  start(contraction: Value, index: number): State | undefined;
  /** The state with one more op taken in, or nothing to end the chain. */
  extend(state: State, link: Link): State | undefined;
  /** What replaces the chain so far. With nothing it stays as it is, and may still be extended. */
  build(state: State, isWider: boolean): Value | undefined;
}

interface Chain<State> {
  readonly state: State;
  readonly contraction: Value;
}

const startsChain = ({ op }: Value): boolean => op.kind === 'conv' || op.kind === 'matmul';

/** The type in which a contraction reads its weights and writes its result. */
export const storedTypeOf = (contraction: Value): DType => halfTypeOf(contraction) ?? contraction.dtype;

/**
 * Follows each contraction through reshapes and binary ops for as long as nothing else needs the values on the way. A
 * stretch in float32 after a 16-bit contraction counts only if it comes back to that type.
 */
export function rewriteContractionChains<State>(graph: Graph, rule: ChainRule<State>): Graph {
  const uses = countUses(graph);
  const contractions = traverse(graph.outputs).filter(startsChain);
  const indices = new Map(contractions.map((contraction, index) => [contraction, index]));
  const narrowedTypes = contractions.some(halfTypeOf) ? narrowedValuesOf(graph) : undefined;
  const chains = new Map<Value, Chain<State>>();
  const openChain = (value: Value) => (uses.get(value) === 1 ? chains.get(value) : undefined);
  const built = (state: State, isWider: boolean, value: Value): Value =>
    reshape(rule.build(state, isWider) ?? value, value.dims);

  function throughCast(value: Value, original: Value): Value {
    const chain = openChain(original.inputs[0]);
    const dtype = chain && storedTypeOf(chain.contraction);
    if (!chain || !dtype || !isHalf(dtype) || ![dtype, 'float32'].includes(value.dtype)) return value;
    // A float32 contraction that is computed in 16 bits is rounded to that type in any case.
    if (chain.contraction.dtype === dtype && !rule.throughCasts) return value;
    chains.set(original, chain);
    return value.dtype === dtype && chain.contraction.dtype === dtype ? built(chain.state, false, value) : value;
  }

  function throughBinary(value: Value, original: Value, name: ElementwiseName): Value {
    // Extending the later contraction keeps the steps in the order in which they were recorded.
    const ageOf = (input: Value): number => (openChain(input)?.contraction ?? input).serial;
    for (const side of ageOf(original.inputs[0]) > ageOf(original.inputs[1]) ? [0, 1] : [1, 0]) {
      const chain = openChain(original.inputs[side]);
      if (!chain || value.inputs[side].numel !== value.numel) continue;
      const { contraction } = chain;
      const [half, channels, other] = [
        halfTypeOf(contraction),
        contraction.dims[contraction.rank - 1],
        value.inputs[1 - side],
      ];
      if (half && other.dtype !== contraction.dtype) continue;
      const lastAxis = ({ dims }: Value): Dim => dims.at(-1) ?? 1;
      const aligned = other.numel === channels && lastAxis(other) === channels && lastAxis(value) === channels;
      const isWider = half !== undefined && narrowedTypes?.get(original) !== half;
      const state = rule.extend(chain.state, {
        name,
        other,
        otherUses: uses.get(original.inputs[1 - side]) as number,
        contractionIsFirst: side === 0,
        perChannel: aligned ? reshape(other, [channels]) : undefined,
        isWider,
      });
      if (!state) continue;
      chains.set(original, { state, contraction });
      return value.dtype === contraction.dtype ? built(state, isWider, value) : value;
    }
    return value;
  }

  return rewrite(graph, (value, original) => {
    const { op } = value;
    if (op.kind === 'cast') return throughCast(value, original);
    if (op.kind === 'elementwise' && value.inputs.length === 2) return throughBinary(value, original, op.name);
    const state = startsChain(value) ? rule.start(value, indices.get(original) as number) : undefined;
    const chain = state ? { state, contraction: value } : op.kind === 'reshape' && openChain(original.inputs[0]);
    if (chain) chains.set(original, chain);
    return value;
  });
}
