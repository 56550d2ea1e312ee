import { isFloat } from '../dtype.js';
import { abs, equal, not, notEqual, or } from '../primitives/elementwise.js';
import { check } from '../primitives/indexing.js';
import { reduce } from '../primitives/reductions.js';
import { literal } from '../primitives/sources.js';
import { reshape } from '../primitives/views.js';
import { axesUpTo } from '../shape.js';
import type { Value } from '../value.js';

const holdsFloats = (x: Value): boolean => isFloat(x.dtype) && !x.isEmpty;

/** The largest size among the elements, which is NaN if any is. */
const topOf = (x: Value): Value => reshape(reduce('max', abs(x), axesUpTo(x.rank)), []);
const isInfinite = (top: Value): Value => equal(top, Infinity);
const isNotANumber = (top: Value): Value => notEqual(top, top);

/**
 * `results`, each of which throws `OVERFLOW` when anything that depends on it is read, if it is the first to hold NaN,
 * or an infinity that none of `operands` had. `label` names the op in that error.
 */
export function withRangeChecks(label: string, operands: readonly Value[], results: readonly Value[]): Value[] {
  const given = operands.filter(holdsFloats).map(topOf);
  const anyGiven = (test: (top: Value) => Value): Value => given.map(test).reduce(or, literal(0, 'bool'));
  const [hadNaN, hadInfinity] = [anyGiven(isNotANumber), anyGiven(isInfinite)];
  return results.map((result) => {
    // An op with no operands makes a constant, such as a mask, which may be infinite on purpose.
    if (!holdsFloats(result) || operands.length === 0 || result.op.kind === 'parameter') return result;
    const top = topOf(result);
    const unless = (x: Value, test: (top: Value) => Value, excuse: Value, problem: string): Value =>
      check(x, or(not(test(top)), excuse), `${label} left its range: ${problem}`, 'OVERFLOW');
    const number = unless(result, isNotANumber, hadNaN, 'its result holds NaN, and its operands do not');
    return unless(number, isInfinite, or(hadNaN, hadInfinity), 'its result is infinite, and its operands are finite');
  });
}
