import type { Graph } from '../graph.js';
import { hasEpilogue } from '../primitives/decompose.js';
import { add, elementwise, neg } from '../primitives/elementwise.js';
import { reshape } from '../primitives/views.js';
import { Value } from '../value.js';
import { rewriteProductChains } from './product-chains.js';

/** product + shift, where the shift is one number for each channel. */
interface Affine {
  readonly product: Value;
  readonly shift?: Value;
}

function scaleWeights(product: Value, name: 'mul' | 'div', factors: Value): Value {
  const { op } = product;
  const [x, weights] = product.inputs;
  const channelAxis = op.kind === 'matmul' ? (op.transposeB ? 1 : 2) : 0;
  const along = weights.shape.map((size, axis) => (axis === channelAxis ? size : 1));
  return new Value(op, [x, elementwise(name, [weights, reshape(factors, along)])], product.shape, product.dtype);
}

/**
 * Folds constant scales and shifts of each channel, which is what an inference batch norm is, into the weights of the
 * product before them and one bias.
 */
export function foldBatchNorm(graph: Graph): Graph {
  return rewriteProductChains<Affine>(graph, {
    start: (product) =>
      product.inputs[1].dtype === 'float32' && product.inputs[1].invariant && !hasEpilogue(product.op) ? { product } : undefined,

    extend({ product, shift }, { name, perChannel, productIsFirst }) {
      if (!perChannel?.invariant) return undefined;
      if (name === 'add' || (name === 'sub' && productIsFirst)) {
        const term = name === 'add' ? perChannel : neg(perChannel);
        return { product, shift: shift ? add(shift, term) : term };
      }
      if (name === 'mul' || (name === 'div' && productIsFirst)) {
        return {
          product: scaleWeights(product, name, perChannel),
          shift: shift && elementwise(name, [shift, perChannel]),
        };
      }
      return undefined;
    },

    build: ({ product, shift }) => (shift ? add(product, shift) : product),
  });
}
