import { add, div, log, log1p, maximum, mul, neg, sub } from '../primitives/elementwise.js';
import type { Value } from '../value.js';
import { withGradient } from './hand-written.js';

const MIN_LOG = -100;
const MIN_SPREAD = 1e-12;

const logsOf = (p: Value): Value[] => [log(p), log1p(neg(p))].map((logs) => maximum(logs, MIN_LOG));

/** −y · log p − (1 − y) · log(1 − p), for operands of one shape. It and its gradient are finite at 0 and 1. */
export const binaryCrossEntropy = (probabilities: Value, targets: Value): Value =>
  withGradient(
    'binaryCrossEntropy',
    [probabilities, targets],
    ([p, y]) => {
      const [yes, no] = logsOf(p);
      return [neg(add(mul(y, yes), mul(sub(1, y), no)))];
    },
    ([dy], [p, y]) => {
      const [yes, no] = logsOf(p);
      const slopes = [div(sub(p, y), maximum(mul(p, sub(1, p)), MIN_SPREAD)), sub(no, yes)];
      return slopes.map((slope) => mul(dy as Value, slope));
    },
  )[0];
