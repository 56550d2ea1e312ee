// Integer arithmetic on a kernel's indices, done as far as possible while the kernel is written. Knowing each
// variable's range removes most divisions, and shows which loads are aligned neighbours.

import type { Shape } from '@sinter/core';
import type { Writer } from './writer.js';

interface Term {
  readonly name: string;
  readonly factor: number;
  /** The range of the variable, both ends included. */
  readonly low: number;
  readonly high: number;
}

/** A sum of multiples of a kernel's variables, plus a constant. */
export interface Index {
  readonly terms: readonly Term[];
  readonly offset: number;
}

const gcd = (a: number, b: number): number => (b === 0 ? Math.abs(a) : gcd(b, a % b));

export const fixed = (offset: number): Index => ({ terms: [], offset });

export const variable = (name: string, low: number, high: number): Index =>
  low === high ? fixed(low) : { terms: [{ name, factor: 1, low, high }], offset: 0 };

export const shifted = ({ terms, offset }: Index, by: number): Index => ({ terms, offset: offset + by });

export function scaled(index: Index, by: number): Index {
  if (by === 0 || by === 1) return by === 0 ? fixed(0) : index;
  const terms = index.terms.map(({ name, factor, low, high }) => ({ name, factor: factor * by, low, high }));
  return { terms, offset: index.offset * by };
}

export function plus(a: Index, b: Index): Index {
  const offset = a.offset + b.offset;
  if (a.terms.length === 0 || b.terms.length === 0) return { terms: a.terms.length === 0 ? b.terms : a.terms, offset };
  const terms = a.terms.slice();
  for (const term of b.terms) {
    const at = terms.findIndex(({ name }) => name === term.name);
    if (at < 0) terms.push(term);
    else terms[at] = { ...term, factor: term.factor + terms[at].factor };
  }
  return { terms: terms.filter(({ factor }) => factor !== 0), offset };
}

export const weighted = (coordinates: readonly Index[], weights: readonly number[]): Index =>
  coordinates.reduce((total, coordinate, i) => plus(total, scaled(coordinate, weights[i])), fixed(0));

function rangeOf({ terms, offset }: Index): [number, number] {
  let [least, most] = [offset, offset];
  for (const { factor, low, high } of terms) {
    least += factor * (factor > 0 ? low : high);
    most += factor * (factor > 0 ? high : low);
  }
  return [least, most];
}

/** Neighbouring lanes share their terms, and a kernel is written for each token of a decoder, so this is kept. */
const termKeys = new WeakMap<readonly Term[], string>();

export function keyOfIndex({ terms, offset }: Index): string {
  let key = termKeys.get(terms);
  if (key === undefined) {
    key = `${terms.map(({ name, factor }) => `${factor}${name}`).sort()}+`;
    termKeys.set(terms, key);
  }
  return key + offset;
}

export const isMultiple = ({ terms, offset }: Index, of: number): boolean =>
  offset % of === 0 && terms.every(({ factor }) => factor % of === 0);

/** Splits an index into `divisor` · whole + rest, where the rest has the terms that the divisor does not divide. */
function separate({ terms, offset }: Index, divisor: number): [Index, Index] {
  const divides = ({ factor }: Term): boolean => factor % divisor === 0;
  const rest = { terms: terms.filter((term) => !divides(term)), offset };
  const carry = Math.floor(rangeOf(rest)[0] / divisor);
  const whole = terms.filter(divides).map((term) => ({ ...term, factor: term.factor / divisor }));
  return [{ terms: whole, offset: carry }, shifted(rest, -carry * divisor)];
}

/** An index that must lie within `low` and `high`, both included. */
export type Bound = readonly [index: Index, low: number, high: number];

export class Indices {
  constructor(private readonly writer: Writer) {}

  code({ terms, offset }: Index): string {
    const { writer } = this;
    const parts = terms.map(({ name, factor }) => (factor === 1 ? name : `${name} * ${writer.size(factor)}`));
    return [...parts, ...(offset !== 0 || parts.length === 0 ? [writer.size(offset)] : [])].join(' + ');
  }

  declare(expression: string, low: number, high: number): Index {
    return variable(this.writer.constant(this.writer.indexType, expression), low, high);
  }

  /** The floored quotient, and the remainder. */
  divide(index: Index, divisor: number): [Index, Index] {
    const [whole, rest] = separate(index, divisor);
    const [low, high] = rangeOf(rest);
    if (high < divisor) return [whole, rest];

    // (4a + 1) / 12 is a / 3, so that neighbouring lanes share one division.
    let step = divisor;
    for (const { factor } of rest.terms.toSorted((a, b) => Math.abs(b.factor) - Math.abs(a.factor))) {
      step = gcd(step, factor);
      const [coarse, fine] = separate(rest, step);
      if (step === 1 || rangeOf(fine)[1] >= step) continue;
      const [quotient, remainder] = this.divide(coarse, divisor / step);
      return [plus(whole, quotient), plus(scaled(remainder, step), fine)];
    }

    const unsigned = this.writer.indexType === 'i32' ? 'u32' : 'u64';
    const [dividend, by] = [`(${unsigned})(${this.code(rest)})`, `(${unsigned})${this.writer.size(divisor)}`];
    const quotient = this.declare(`${dividend} / ${by}`, Math.floor(low / divisor), Math.floor(high / divisor));
    return [plus(whole, quotient), this.declare(`${dividend} % ${by}`, 0, divisor - 1)];
  }

  /** The coordinates of a row-major position within `shape`. */
  coordinates(position: Index, shape: Shape): Index[] {
    const outermost = shape.findIndex((size) => size > 1);
    const coordinates = shape.map(() => fixed(0));
    let left = position;
    for (let axis = shape.length - 1; axis > outermost; axis--)
      [left, coordinates[axis]] = this.divide(left, shape[axis]);
    if (outermost >= 0) coordinates[outermost] = left;
    return coordinates;
  }

  /** The sum of each coordinate times its stride. Axes that follow evenly from one another cost no division. */
  strided(position: Index, shape: Shape, strides: readonly number[]): Index {
    const [sizes, steps]: number[][] = [[], []];
    shape.forEach((size, axis) => {
      if (size === 1) return;
      const joins = steps.at(-1) === strides[axis] * size;
      if (joins) steps.pop();
      sizes.push(joins ? (sizes.pop() as number) * size : size);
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
    if (most < low || least > high) return undefined;
    if (least >= low && most <= high) return { tests: [], index };
    const step = index.terms.reduce((common, { factor }) => gcd(common, factor), 0);
    const [whole, { offset }] = separate(index, step);
    const [from, to] = [Math.max(low, least), Math.min(high, most)].map((end) => (end - offset) / step);
    const [first, last] = [Math.ceil(from), Math.floor(to)];
    if (first > last) return undefined;
    const name = this.writer.constant(this.writer.indexType, this.code(whole));
    const tests = [
      ...(least < low ? [`${name} >= ${this.writer.size(first)}`] : []),
      ...(most > high ? [`${name} <= ${this.writer.size(last)}`] : []),
    ];
    return { tests, index: shifted(scaled(variable(name, first, last), step), offset) };
  }
}
