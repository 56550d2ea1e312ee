// Arithmetic on sizes, which gives plain numbers for plain numbers. There are three ways to look at a size:
//
// - Code that only chooses between right results, such as a tile or a fusion, reads `hint`.
// - Code that can do without an answer asks `same`, `provesAtMost` or `isMultiple`, which assume nothing.
// - Code whose result depends on the answer asks `equal`, `atMost`, `less` or `pin`, which record a guard.

import * as polynomials from './polynomial.js';
import { type Dim, type Dims, type ShapeEnv, type SizeFunction, SymInt, termsOf } from './shape-env.js';

interface Binary {
  (a: number, b: number): number;
  (a: Dim, b: Dim): Dim;
}

/** Beyond this, a bound such as a slice's end means "no limit". */
const UNLIMITED = 2 ** 30;

export const isSymbolic = (dim: unknown): dim is SymInt => dim instanceof SymInt;
/** What a user wrongly gives for a number counts too, and is left for the op's own check. */
const isPlain = (dim: Dim): dim is number => !(dim instanceof SymInt);
export const areNumbers = (dims: Dims): dims is readonly number[] => dims.every((dim) => isPlain(dim));

/** The size in the run that a program is being made for. Later runs may have any other. */
export const hint = (dim: Dim): number => (isPlain(dim) ? dim : dim.example);

/** The size as a number. The program then serves no other. */
export const pin = (dim: Dim): number => (isPlain(dim) ? dim : dim.env.pin(dim));

export const simplified = (dim: Dim): Dim => (isPlain(dim) ? dim : dim.env.simplify(dim));

const envOf = (a: Dim, b: Dim): ShapeEnv => (isPlain(a) ? (b as SymInt) : a).env;

function remembered<Result>(results: Map<Dim, Result>, operand: Dim, result: Result): Result {
  results.set(operand, result);
  return result;
}

export const add = ((a: Dim, b: Dim): Dim => {
  if (isPlain(a)) return isPlain(b) ? a + b : add(b, a);
  return a.sums.get(b) ?? remembered(a.sums, b, a.env.intern(polynomials.sum(a.terms, termsOf(b))));
}) as Binary;

export const mul = ((a: Dim, b: Dim): Dim => {
  if (isPlain(a)) return isPlain(b) ? a * b : mul(b, a);
  return a.products.get(b) ?? remembered(a.products, b, a.env.intern(polynomials.product(a.terms, termsOf(b))));
}) as Binary;

export const sub = ((a: Dim, b: Dim): Dim => {
  if (isPlain(b)) return isPlain(a) ? a - b : add(a, -b);
  return add(a, mul(b, -1));
}) as Binary;

export function product(dims: readonly number[]): number;
export function product(dims: Dims): Dim;
export function product(dims: Dims): Dim {
  let count = 1;
  let symbolic: Dim = 1;
  for (let i = 0; i < dims.length; i++) {
    const dim = dims[i];
    if (isPlain(dim)) count *= dim;
    else symbolic = mul(symbolic, dim);
  }
  return symbolic === 1 ? count : mul(symbolic, count);
}

export const sum = (dims: Dims): Dim => dims.reduce<Dim>(add, 0);

/** A number that `dim` is never under, which may be −∞. */
export const lowerBound = (dim: Dim): number => (isPlain(dim) ? dim : polynomials.lowerBound(dim.terms, dim.env.lows));

/** Whether the two are known to be equal at every size. */
export const same = (a: Dim, b: Dim): boolean => a === b || simplified(a) === simplified(b);

/** Whether a ≤ b is known at every size. */
export function provesAtMost(a: Dim, b: Dim): boolean {
  if (isPlain(a) && isPlain(b)) return a <= b;
  if (hint(a) > hint(b)) return false;
  const room = simplified(sub(b, a));
  return isPlain(room) ? room >= 0 : room.env.provesNonNegative(room);
}

export const provesLess = (a: Dim, b: Dim): boolean => provesAtMost(add(a, 1), b);

/** A number that always divides `dim`. */
export const knownFactor = (dim: Dim): number => (isPlain(dim) ? Math.abs(dim) : polynomials.contentOf(dim.terms));

/** a / b, if b is known to divide a at every size. */
export function exactDiv(a: Dim, b: Dim): Dim | undefined {
  if (isPlain(a)) return isPlain(b) && a % b === 0 ? a / b : a === 0 && b !== 0 ? 0 : undefined;
  if (b === 0 || a.quotients.has(b)) return a.quotients.get(b);
  const [quotient, remainder] = polynomials.divided(a.terms, termsOf(b));
  return remembered(a.quotients, b, remainder.length === 0 ? a.env.intern(quotient) : undefined);
}

/** A quotient and what is left of `a`, which may have either sign. For plain numbers the quotient is floored. */
export function longDivision(a: Dim, b: Dim): [quotient: Dim, left: Dim] {
  const exact = exactDiv(a, b);
  if (exact !== undefined) return [exact, 0];
  if (isPlain(a) && isSymbolic(b)) return [0, a];
  const [symbolic, plain] = splitConstant(a);
  if (isSymbolic(b)) return polynomials.divided(termsOf(a), b.terms).map((terms) => b.env.intern(terms)) as [Dim, Dim];
  const whole = isPlain(symbolic) ? 0 : symbolic.env.intern(polynomials.divided(symbolic.terms, termsOf(b))[0]);
  const quotient = add(whole, Math.floor(plain / b));
  return [quotient, sub(a, mul(quotient, b))];
}

/** A size as the sum of a part that has no constant term, and that term. */
export function splitConstant(dim: Dim): [symbolic: Dim, plain: number] {
  if (isPlain(dim)) return [0, dim];
  const plain = polynomials.constantIn(dim.terms);
  return [sub(dim, plain), plain];
}

export const isMultiple = (a: Dim, of: Dim): boolean =>
  isPlain(of) ? knownFactor(a) % of === 0 : exactDiv(a, of) !== undefined;

export function atMost(a: Dim, b: Dim): boolean {
  if (isPlain(a) && isPlain(b)) return a <= b;
  const holds = hint(a) <= hint(b);
  const room = simplified(holds ? sub(b, a) : sub(sub(a, b), 1));
  if (isSymbolic(room) && !room.env.provesNonNegative(room)) room.env.guard(room, 'nonNegative');
  return holds;
}

export const less = (a: Dim, b: Dim): boolean => (isPlain(a) && isPlain(b) ? a < b : !atMost(b, a));

export function equal(a: Dim, b: Dim): boolean {
  if (a === b) return true;
  if (isPlain(a) && isPlain(b)) return false;
  const difference = simplified(sub(a, b));
  if (isPlain(difference)) return difference === 0;
  const holds = difference.example === 0;
  if (holds || !(provesLess(a, b) || provesLess(b, a))) difference.env.guard(difference, holds ? 'zero' : 'nonZero');
  return holds;
}

/** Whether a size is 0. It is then pinned, and otherwise known to be at least 1 from here on. */
export const isZero = (dim: Dim): boolean => (hint(dim) === 0 ? equal(dim, 0) : !atMost(1, dim));

/** Any function of sizes, computed at each run. Its result is whole, unless it only goes into other such functions. */
export function derive(name: string, compute: SizeFunction['compute'], args: Dims, low = 0): Dim {
  const symbolic = args.find(isSymbolic);
  return symbolic ? symbolic.env.apply({ name, compute }, args, low) : compute(...(args as number[]));
}

const FLOOR_DIV: SizeFunction = {
  name: 'floorDiv',
  compute: (a, b) => Math.floor(a / b),
  apply: (a, b) => floorDiv(a, b),
};

function floorDivByNumber(a: SymInt, by: number): Dim {
  const { env } = a;
  const offset = polynomials.constantIn(a.terms);
  const [whole, rest] = polynomials.divided(termsOf(sub(a, offset)), termsOf(by));
  const outside = add(env.intern(whole), Math.floor(offset / by));
  if (rest.length === 0) return outside;
  const common = polynomials.gcd(polynomials.contentOf(rest), by);
  const within = Math.floor((offset - Math.floor(offset / by) * by) / common);
  const [part, divisor] = [exactDiv(env.intern(rest), common) as SymInt, by / common];
  // ⌊(⌊x / m⌋ + c) / n⌋ is ⌊(x + c · m) / (m · n)⌋, so a size has one form however many strides led to it.
  const [[monomial, factor], second] = part.terms;
  const inner = monomial.length === 1 && factor === 1 && !second ? env.atoms[monomial.charCodeAt(0)] : undefined;
  const [x, m] = inner?.fn === FLOOR_DIV ? inner.args : [];
  if (typeof m === 'number') return add(outside, floorDiv(add(x, within * m), m * divisor));
  const dividend = add(part, within);
  return add(outside, env.apply(FLOOR_DIV, [dividend, divisor], Math.floor(lowerBound(dividend) / divisor)));
}

/** The divisor is positive. */
export const floorDiv = ((a: Dim, b: Dim): Dim => {
  if (isPlain(b)) return isPlain(a) ? Math.floor(a / b) : floorDivByNumber(a, b);
  return exactDiv(a, b) ?? b.env.apply(FLOOR_DIV, [a, b], provesAtMost(0, a) ? 0 : -Infinity);
}) as Binary;

export const ceilDiv = ((a: Dim, b: Dim): Dim => {
  if (isPlain(a) && isPlain(b)) return Math.ceil(a / b);
  return exactDiv(a, b) ?? add(floorDiv(sub(a, 1), b), 1);
}) as Binary;

/** The remainder of `floorDiv`. */
export const mod = ((a: Dim, b: Dim): Dim => sub(a, mul(floorDiv(a, b), b))) as Binary;

export const roundUp = ((a: Dim, multiple: Dim): Dim => mul(ceilDiv(a, multiple), multiple)) as Binary;

const MIN: SizeFunction = { name: 'min', compute: Math.min, apply: (a, b) => min(a, b) };
const MAX: SizeFunction = { name: 'max', compute: Math.max, apply: (a, b) => max(a, b) };

/** The two in rising order if that is known, or is safe to assume. */
function sorted(a: Dim, b: Dim): [Dim, Dim] | undefined {
  const [low, high] = hint(a) <= hint(b) ? [a, b] : [b, a];
  if (provesAtMost(low, high)) return [low, high];
  if (provesAtMost(high, low)) return [high, low];
  const isFar = (dim: Dim): boolean => isPlain(dim) && Math.abs(dim) >= UNLIMITED;
  if (!isFar(low) && !isFar(high)) return undefined;
  // A far bound is brought in first, since its digits would swallow the other size's.
  const holds = isFar(high) ? atMost(low, UNLIMITED) : atMost(-UNLIMITED, high);
  return holds ? [low, high] : undefined;
}

const inOneOrder = (a: Dim, b: Dim): Dims => (isPlain(a) || (isSymbolic(b) && a.id > b.id) ? [b, a] : [a, b]);

export const min = ((a: Dim, b: Dim): Dim => {
  if (isPlain(a) && isPlain(b)) return Math.min(a, b);
  return sorted(a, b)?.[0] ?? envOf(a, b).apply(MIN, inOneOrder(a, b), Math.min(lowerBound(a), lowerBound(b)));
}) as Binary;

export const max = ((a: Dim, b: Dim): Dim => {
  if (isPlain(a) && isPlain(b)) return Math.max(a, b);
  return sorted(a, b)?.[1] ?? envOf(a, b).apply(MAX, inOneOrder(a, b), Math.max(lowerBound(a), lowerBound(b)));
}) as Binary;
