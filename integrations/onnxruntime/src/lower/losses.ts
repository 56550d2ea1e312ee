import { accumulatorOf, cast, div, logSoftmax, negativeLogLikelihood, sum, type Value } from '@sinter/core';
import type { LoweredNode, NodeAttributes, Rules } from './node.js';

const reductionOf = (node: NodeAttributes): string => node.text('reduction', 'mean');

const refuse = (node: NodeAttributes): string | false =>
  !['none', 'sum', 'mean'].includes(reductionOf(node)) && `its reduction is '${reductionOf(node)}'`;

function lossOf(node: LoweredNode, logs: Value): Value {
  const options = { weights: node.optional(2), ignored: node.number('ignore_index') };
  const { losses, weights } = negativeLogLikelihood(logs, node.inputs[1], options);
  if (reductionOf(node) === 'none') return cast(losses, node.outputDtype);
  return cast(reductionOf(node) === 'sum' ? sum(losses) : div(sum(losses), sum(weights)), node.outputDtype);
}

export const LOSSES: Rules = {
  NegativeLogLikelihoodLoss: { refuse, lower: (node) => lossOf(node, node.inputs[0]) },
  SoftmaxCrossEntropyLoss: {
    refuse,
    lower(node) {
      const [scores] = node.inputs;
      const logs = logSoftmax(cast(scores, accumulatorOf(scores.dtype)), 1);
      return [lossOf(node, logs), cast(logs, scores.dtype)];
    },
  },
};
