// The parts of NumPy's notation that `einsum` leaves out.

import { invalid } from '../errors.js';
import { mul } from '../primitives/elementwise.js';
import { gather } from '../primitives/indexing.js';
import { iota } from '../primitives/sources.js';
import { reshape, transpose } from '../primitives/views.js';
import { axesUpTo, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { einsum } from './einsum.js';
import { narrow, squeeze } from './layout.js';

const LETTERS = [...'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ'];
const TERM = /^[a-z]*(\.\.\.)?[a-z]*$/i;

interface Term {
  readonly value: Value;
  readonly labels: readonly string[];
}

/** A letter that repeats within a term names a diagonal. */
function withoutRepeats({ value, labels }: Term): Term {
  const second = labels.findIndex((label, axis) => labels.indexOf(label) < axis);
  if (second < 0) return { value, labels };
  const first = labels.indexOf(labels[second]);
  const size = value.dims[first];
  if (!dim.equal(value.dims[second], size))
    invalid('einsum', `axes ${first} and ${second} of ${show(value.dims)} differ`);
  const others = axesUpTo(value.rank).filter((axis) => axis !== first && axis !== second);
  const squares = transpose(value, [...others, first, second]);
  const flat = reshape(squares, [...squares.dims.slice(0, -2), dim.mul(size, size)]);
  const diagonal =
    typeof size === 'number'
      ? narrow(flat, -1, 0, size, size + 1)
      : gather(flat, mul(iota(size), dim.add(size, 1)), -1);
  return withoutRepeats({ value: diagonal, labels: [...others, first].map((axis) => labels[axis]) });
}

/** An axis of size 1 broadcasts against a longer one of its letter, as if its term did not have that letter. */
function withoutBroadcasts({ value, labels }: Term, terms: readonly Term[]): Term {
  const broadcasts = (size: Dim, label: string): boolean =>
    terms.some((term) => {
      const other = term.value.dims[term.labels.indexOf(label)] ?? 1;
      return size === 1 ? other !== 1 : dim.hint(size) === 1 && dim.hint(other) !== 1;
    });
  const dropped = axesUpTo(value.rank).filter((axis) => broadcasts(value.dims[axis], labels[axis]));
  return { value: squeeze(value, dropped), labels: labels.filter((_, axis) => !dropped.includes(axis)) };
}

/** As `einsum`, with ellipses, diagonals, broadcasting, and an output that may be left implicit. */
export function numpyEinsum(equation: string, operands: readonly Value[]): Value {
  const reject = (problem: string): never =>
    invalid('einsum', `${problem} ('${equation}' of ${operands.map(({ dims }) => show(dims)).join(', ')})`);
  const [left, right, ...more] = equation.replace(/\s/g, '').split('->');
  const inputs = left.split(',');
  if (more.length > 0 || ![...inputs, right ?? ''].every((term) => TERM.test(term))) {
    reject('each term must be letters, with at most one ellipsis');
  }
  if (inputs.length !== operands.length) reject('each operand needs one term');

  const hidden = inputs.map((term, i) => (term.includes('...') ? operands[i].rank - (term.length - 3) : 0));
  const spare = LETTERS.filter((letter) => !equation.includes(letter)).slice(0, Math.max(...hidden));
  const spelled = inputs.map((term, i) => {
    const labels = [...term.replace('...', spare.slice(spare.length - hidden[i]).join(''))];
    if (labels.length !== operands[i].rank) reject('each operand needs one letter for each axis');
    return withoutRepeats({ value: operands[i], labels });
  });
  const terms = spelled.map((term) => withoutBroadcasts(term, spelled));

  const unshared = LETTERS.filter((letter) => left.split(letter).length === 2).sort();
  const output = (right ?? `...${unshared.join('')}`).replace('...', spare.join(''));
  const values = terms.map(({ value }) => value);
  return einsum(`${terms.map(({ labels }) => labels.join('')).join(',')}->${output}`, values);
}
