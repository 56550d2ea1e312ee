import { isHalf } from '../dtype.js';
import type { Graph } from '../graph.js';
import { hasEpilogue } from '../primitives/decompose.js';
import { add, cast, elementwise, neg, widen } from '../primitives/elementwise.js';
import { reshape } from '../primitives/views.js';
import { Value } from '../value.js';
import { rewriteProductChains } from './product-chains.js';

/** product + shift, where the shift is one float32 for each channel. */
interface Affine {
  readonly product: Value;
  readonly shift?: Value;
}

function scaleWeights(product: Value, name: 'mul' | 'div', factors: Value): Value {
  const { op } = product;
  const [x, weights] = product.inputs;
  const channelAxis = op.kind === 'matmul' ? (op.transposeB ? 1 : 2) : 0;
  const along = weights.shape.map((size, axis) => (axis === channelAxis ? size : 1));
  const scaled = elementwise(name, [widen(weights), reshape(factors, along)]);
  return new Value(op, [x, cast(scaled, weights.dtype)], product.dims, product.dtype);
}

/**
 * Folds constant scales and shifts of each channel, which is what an inference batch norm is, into the weights of the
 * product before them and one bias. In 16 bits it takes only scales that are applied in float32: the weights are then
 * rounded once more, and the product's result once less.
 */
export function foldBatchNorm(graph: Graph): Graph {
  return rewriteProductChains<Affine>(graph, {
    throughCasts: true,

    start(product) {
      const { dtype, invariant } = product.inputs[1];
      return (dtype === 'float32' || isHalf(dtype)) && invariant && !hasEpilogue(product.op) ? { product } : undefined;
    },

    extend({ product, shift }, { name, perChannel, productIsFirst }) {
      if (!perChannel?.invariant) return undefined;
      if (name === 'add' || (name === 'sub' && productIsFirst)) {
        const term = name === 'add' ? widen(perChannel) : neg(widen(perChannel));
        return { product, shift: shift ? add(shift, term) : term };
      }
      if (perChannel.dtype === 'float32' && (name === 'mul' || (name === 'div' && productIsFirst))) {
        return {
          product: scaleWeights(product, name, perChannel),
          shift: shift && elementwise(name, [shift, perChannel]),
        };
      }
      return undefined;
    },

    build: ({ product, shift }) => (shift ? add(product, cast(shift, product.dtype)) : product),
  });
}
