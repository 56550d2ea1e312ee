// Integer arithmetic on a kernel's indices, done as far as possible while the kernel is written. Knowing each
// variable's range removes most divisions, and shows which loads are aligned neighbours. Of a symbolic size it uses only
// what is proven, so a kernel is right at every size that its program serves.

import { type Dim, type Dims, dim } from '@sinter/core';
import type { Writer } from './writer.js';

interface Term {
  readonly name: string;
  readonly factor: Dim;
  /** The range of the variable, both ends included. */
  readonly low: Dim;
  readonly high: Dim;
}

/** A sum of multiples of a kernel's variables, plus a constant. */
export interface Index {
  readonly terms: readonly Term[];
  readonly offset: Dim;
}

const gcd = (a: number, b: number): number => (b === 0 ? Math.abs(a) : gcd(b, a % b));

/** A size that always divides both. */
function commonFactor(a: Dim, b: Dim): Dim {
  if (dim.isSymbolic(b) && dim.provesLess(0, b) && dim.isMultiple(a, b)) return b;
  return dim.isSymbolic(a) && dim.isMultiple(b, a) ? a : gcd(dim.knownFactor(a), dim.knownFactor(b));
}

export const fixed = (offset: Dim): Index => ({ terms: [], offset });

export const variable = (name: string, low: Dim, high: Dim): Index =>
  low === high ? fixed(low) : { terms: [{ name, factor: 1, low, high }], offset: 0 };

/** A variable that counts from 0, and stays under `count`. */
export const counter = (name: string, count: Dim): Index => variable(name, 0, dim.sub(count, 1));

export const shifted = ({ terms, offset }: Index, by: Dim): Index => ({ terms, offset: dim.add(offset, by) });

export function scaled(index: Index, by: Dim): Index {
  if (by === 0 || by === 1) return by === 0 ? fixed(0) : index;
  const terms = index.terms.map(({ name, factor, low, high }) => ({ name, factor: dim.mul(factor, by), low, high }));
  return { terms, offset: dim.mul(index.offset, by) };
}

export function plus(a: Index, b: Index): Index {
  const offset = dim.add(a.offset, b.offset);
  if (a.terms.length === 0 || b.terms.length === 0) return { terms: a.terms.length === 0 ? b.terms : a.terms, offset };
  const terms = a.terms.slice();
  for (const term of b.terms) {
    const at = terms.findIndex(({ name }) => name === term.name);
    if (at < 0) terms.push(term);
    else terms[at] = { ...term, factor: dim.add(term.factor, terms[at].factor) };
  }
  return { terms: terms.filter(({ factor }) => factor !== 0), offset };
}

export const weighted = (coordinates: readonly Index[], weights: Dims): Index =>
  coordinates.reduce((total, coordinate, i) => plus(total, scaled(coordinate, weights[i])), fixed(0));

/** Neighbouring lanes share their terms, so what follows from those is kept. */
const termRanges = new WeakMap<readonly Term[], readonly [Dim, Dim]>();
const termKeys = new WeakMap<readonly Term[], string>();

function rangeOfTerms(terms: readonly Term[]): readonly [Dim, Dim] {
  let [least, most]: Dims = [0, 0];
  for (const { factor, low, high } of terms) {
    const [a, b] = [dim.mul(factor, low), dim.mul(factor, high)];
    const [rises, falls] = [dim.provesAtMost(0, factor), dim.provesAtMost(factor, 0)];
    least = dim.add(least, rises ? a : falls ? b : dim.min(a, b));
    most = dim.add(most, rises ? b : falls ? a : dim.max(a, b));
  }
  return [least, most];
}

function rangeOf({ terms, offset }: Index): [Dim, Dim] {
  const range = termRanges.get(terms) ?? rangeOfTerms(terms);
  if (dim.isSymbolic(range[1])) termRanges.set(terms, range);
  return [dim.add(range[0], offset), dim.add(range[1], offset)];
}

const keyOfDim = (size: Dim): string => (typeof size === 'number' ? `${size}` : `#${size.id}`);

export function keyOfIndex({ terms, offset }: Index): string {
  let key = termKeys.get(terms);
  if (key === undefined) {
    key = `${terms.map(({ name, factor }) => `${keyOfDim(factor)}${name}`).sort()}+`;
    termKeys.set(terms, key);
  }
  return key + keyOfDim(offset);
}

export const isMultiple = ({ terms, offset }: Index, of: number): boolean =>
  dim.isMultiple(offset, of) && terms.every(({ factor }) => dim.isMultiple(factor, of));

/**
 * Splits an index into `divisor` · whole + rest. The rest has the terms that the divisor does not divide, and is never
 * negative.
 */
function separate({ terms, offset }: Index, divisor: Dim): [Index, Index] {
  const [whole, others]: Term[][] = [[], []];
  for (const term of terms) {
    const factor = dim.exactDiv(term.factor, divisor);
    if (factor === undefined) others.push(term);
    else whole.push({ ...term, factor });
  }
  const [low] = rangeOf({ terms: others, offset });
  const [quotient, left] = dim.longDivision(low, divisor);
  const carry = dim.provesAtMost(0, left) ? quotient : dim.floorDiv(low, divisor);
  return [
    { terms: whole, offset: carry },
    { terms: others, offset: dim.sub(offset, dim.mul(carry, divisor)) },
  ];
}

/** An index that must lie within `low` and `high`, both included. */
export type Bound = readonly [index: Index, low: Dim, high: Dim];

const magnitudeOf = ({ factor }: Term): number => Math.abs(dim.hint(factor));

export class Indices {
  constructor(private readonly writer: Writer) {}

  code({ terms, offset }: Index): string {
    const { writer } = this;
    const parts = terms.map(({ name, factor }) => (factor === 1 ? name : `${name} * ${writer.size(factor)}`));
    // Lanes differ by a number, so they share the argument for the rest.
    const [symbolic, plain] = dim.splitConstant(offset);
    if (symbolic !== 0) parts.push(writer.size(symbolic));
    return [...parts, ...(plain !== 0 || parts.length === 0 ? [writer.size(plain)] : [])].join(' + ');
  }

  declare(expression: string, low: Dim, high: Dim): Index {
    return variable(this.writer.constant(this.writer.indexType, expression), low, high);
  }

  /** The floored quotient, and the remainder. */
  divide(index: Index, divisor: Dim): [Index, Index] {
    const [whole, rest] = separate(index, divisor);
    const high = rangeOf(rest)[1];
    if (dim.provesLess(high, divisor)) return [whole, rest];
    // (4a + 1) / 12 is a / 3, so that neighbouring lanes share one division.
    let step = divisor;
    for (const { factor } of rest.terms.toSorted((a, b) => magnitudeOf(b) - magnitudeOf(a))) {
      step = commonFactor(step, factor);
      if (step === 1) break;
      const [coarse, fine] = separate(rest, step);
      if (step === divisor || !dim.provesLess(rangeOf(fine)[1], step)) continue;
      const [quotient, remainder] = this.divide(coarse, dim.exactDiv(divisor, step) as Dim);
      return [plus(whole, quotient), plus(scaled(remainder, step), fine)];
    }
    const unsigned = this.writer.indexType === 'i32' ? 'u32' : 'u64';
    const [dividend, by] = [`(${unsigned})(${this.code(rest)})`, `(${unsigned})${this.writer.size(divisor)}`];
    const quotient = this.declare(`${dividend} / ${by}`, 0, dim.sub(dim.ceilDiv(dim.add(high, 1), divisor), 1));
    return [plus(whole, quotient), this.declare(`${dividend} % ${by}`, 0, dim.sub(divisor, 1))];
  }

  /** The coordinates of a row-major position within `dims`. */
  coordinates(position: Index, dims: Dims): Index[] {
    const outermost = dims.findIndex((size) => size !== 1);
    const coordinates = dims.map(() => fixed(0));
    let left = position;
    for (let axis = dims.length - 1; outermost >= 0 && axis > outermost; axis--)
      [left, coordinates[axis]] = this.divide(left, dims[axis]);
    if (outermost >= 0) coordinates[outermost] = left;
    return coordinates;
  }

  /** The sum of each coordinate times its stride. Axes that follow evenly from one another cost no division. */
  strided(position: Index, dims: Dims, strides: Dims): Index {
    const [sizes, steps]: Dim[][] = [[], []];
    dims.forEach((size, axis) => {
      if (size === 1) return;
      const joins = steps.at(-1) === dim.mul(strides[axis], size);
      if (joins) steps.pop();
      sizes.push(joins ? dim.mul(sizes.pop() as Dim, size) : size);
      steps.push(strides[axis]);
    });
    return weighted(this.coordinates(position, sizes), steps);
  }

  /**
   * The tests that a bound needs at run time, and the index with its range narrowed, for use once they have passed.
   * It gives nothing if the bound never holds.
   */
  narrow([index, low, high]: Bound): { tests: string[]; index: Index } | undefined {
    const [least, most] = rangeOf(index);
    if (dim.provesLess(most, low) || dim.provesLess(high, least)) return undefined;
    const [mayBeLow, mayBeHigh] = [!dim.provesAtMost(low, least), !dim.provesAtMost(most, high)];
    if (!mayBeLow && !mayBeHigh) return { tests: [], index };
    const step = index.terms.reduce((common, { factor }) => gcd(common, dim.knownFactor(factor)), 0) || 1;
    const [whole, { offset }] = separate(index, step);
    const first = dim.ceilDiv(dim.sub(mayBeLow ? low : least, offset), step);
    const last = dim.floorDiv(dim.sub(mayBeHigh ? high : most, offset), step);
    if (dim.provesLess(last, first)) return undefined;
    const name = this.writer.constant(this.writer.indexType, this.code(whole));
    const tested = this.writer.tested(name);
    const tests = [
      ...(mayBeLow ? [`${tested} >= ${this.writer.size(first)}`] : []),
      ...(mayBeHigh ? [`${tested} <= ${this.writer.size(last)}`] : []),
    ];
    return { tests, index: shifted(scaled(variable(name, first, last), step), offset) };
  }
}
