import {
  abs,
  accumulatorOf,
  add,
  cast,
  div,
  elu,
  gelu,
  geluTanh,
  greater,
  hardSigmoid,
  hardSwish,
  inFullWidth,
  isBig,
  isFloat,
  leakyRelu,
  less,
  maximum,
  minimum,
  mul,
  type Operand,
  relu,
  reshape,
  sigmoid,
  softplus,
  sub,
  tanh,
  type Value,
  where,
} from '@sinter/core';
import type { LoweredNode, Rule, Rules } from './node.js';

/** 16-bit inputs are rounded once, at the end, as the CPU provider rounds them. */
const activation = (apply: (x: Value, node: LoweredNode) => Value): Rule => ({
  lower: (node) => inFullWidth(node.inputs[0], (x) => apply(x, node)),
});

/** Clip's bounds were attributes before opset 11. */
function boundOf(node: LoweredNode, index: number, attribute: string): Operand | undefined {
  const bound = node.optional(index);
  return bound ? reshape(bound, []) : node.number(attribute);
}

export const ACTIVATIONS: Rules = {
  Relu: { lower: ({ inputs: [x] }) => relu(x) },
  Clip: {
    lower(node) {
      const [low, high] = [boundOf(node, 1, 'min'), boundOf(node, 2, 'max')];
      const raised = low === undefined ? node.inputs[0] : maximum(node.inputs[0], low);
      return high === undefined ? raised : minimum(raised, high);
    },
  },
  PRelu: { since: 7, lower: ({ inputs: [x, slope] }) => leakyRelu(x, slope) },
  LeakyRelu: activation((x, node) => leakyRelu(x, node.number('alpha', 0.01))),
  ThresholdedRelu: activation((x, node) => where(greater(x, node.number('alpha', 1)), x, 0)),
  Elu: activation((x, node) => elu(x, node.number('alpha', 1))),
  Shrink: {
    lower(node) {
      const [x] = node.inputs;
      const [limit, bias] = [node.number('lambd', 0.5), node.number('bias', 0)];
      const wide = cast(x, isFloat(x.dtype) ? accumulatorOf(x.dtype) : 'float64');
      return cast(where(less(wide, -limit), add(wide, bias), where(greater(wide, limit), sub(wide, bias), 0)), x.dtype);
    },
    except: 'on 64-bit integers',
    refuse: (node) => isBig(node.dtype) && 'its input holds 64-bit integers',
  },
  Celu: {
    except: 'with an `alpha` that is not positive',
    refuse: (node) => node.number('alpha', 1) <= 0 && 'its alpha is not positive',
    ...activation((x, node) => mul(elu(div(x, node.number('alpha', 1))), node.number('alpha', 1))),
  },
  Selu: {
    since: 6,
    ...activation((x, node) => mul(elu(x, node.number('alpha', 1.6732632)), node.number('gamma', 1.050701))),
  },
  Sigmoid: activation(sigmoid),
  HardSigmoid: activation((x, node) => hardSigmoid(x, node.number('alpha', 0.2), node.number('beta', 0.5))),
  HardSwish: activation(hardSwish),
  Swish: activation((x, node) => mul(x, sigmoid(mul(x, node.number('alpha', 1))))),
  Softplus: activation(softplus),
  Softsign: activation((x) => div(x, add(abs(x), 1))),
  Mish: activation((x) => mul(x, tanh(softplus(x)))),
  Gelu: activation((x, node) => (node.text('approximate', 'none') === 'tanh' ? geluTanh(x) : gelu(x))),
};
