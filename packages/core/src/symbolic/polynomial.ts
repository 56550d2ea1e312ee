// Polynomials with integer coefficients, in a form that is the same for equal ones.

/** A product of atoms: one character for each factor, whose code is the atom's number, in falling order. */
export type Monomial = string;
export type Term = readonly [monomial: Monomial, coefficient: number];
/** Its terms fall in degree, then in their monomials. None has the coefficient 0. */
export type Polynomial = readonly Term[];

export const gcd = (a: number, b: number): number => (b === 0 ? Math.abs(a) : gcd(b, a % b));

export const constant = (value: number): Polynomial => (value === 0 ? [] : [['', value]]);

export const constantIn = (p: Polynomial): number => (p.at(-1)?.[0] === '' ? p[p.length - 1][1] : 0);

/** The greatest number that divides every coefficient. */
export const contentOf = (p: Polynomial): number => p.reduce((common, term) => gcd(common, term[1]), 0);

const precedes = (a: Monomial, b: Monomial): boolean => (a.length === b.length ? a > b : a.length > b.length);

export function sum(p: Polynomial, q: Polynomial): Polynomial {
  const terms: Term[] = [];
  let [i, j] = [0, 0];
  while (i < p.length && j < q.length) {
    if (p[i][0] !== q[j][0]) {
      terms.push(precedes(p[i][0], q[j][0]) ? p[i++] : q[j++]);
      continue;
    }
    const coefficient = p[i][1] + q[j++][1];
    if (coefficient !== 0) terms.push([p[i][0], coefficient]);
    i++;
  }
  return terms.concat(p.slice(i), q.slice(j));
}

function joined(a: Monomial, b: Monomial): Monomial {
  if (!a || !b) return a + b;
  return a[0] >= b[0] ? a[0] + joined(a.slice(1), b) : b[0] + joined(a, b.slice(1));
}

const times = (p: Polynomial, [monomial, factor]: Term): Polynomial =>
  p.map((term) => [joined(term[0], monomial), term[1] * factor]);

export const product = (p: Polynomial, q: Polynomial): Polynomial =>
  q.reduce<Polynomial>((total, term) => sum(total, times(p, term)), []);

export const negated = (p: Polynomial): Polynomial => times(p, ['', -1]);

/** `a` without the factors of `b`, if it has them all. */
function without(a: Monomial, b: Monomial): Monomial | undefined {
  let left = a;
  for (let i = 0; i < b.length; i++) {
    const at = left.indexOf(b[i]);
    if (at < 0) return undefined;
    left = left.slice(0, at) + left.slice(at + 1);
  }
  return left;
}

/** Long division by a polynomial that is not 0: p = quotient · divisor + remainder. */
export function divided(p: Polynomial, divisor: Polynomial): [quotient: Polynomial, remainder: Polynomial] {
  const [lead, factor] = divisor[0];
  const [quotient, remainder]: Term[][] = [[], []];
  for (let left = p; left.length > 0; ) {
    const monomial = left[0][1] % factor === 0 ? without(left[0][0], lead) : undefined;
    if (monomial === undefined) {
      remainder.push(left[0]);
      left = left.slice(1);
    } else {
      quotient.push([monomial, left[0][1] / factor]);
      left = sum(left, times(divisor, [monomial, -left[0][1] / factor]));
    }
  }
  return [quotient, remainder];
}

export function valueAt(p: Polynomial, atoms: ArrayLike<number>): number {
  let total = 0;
  for (let i = 0; i < p.length; i++) {
    const monomial = p[i][0];
    let value = p[i][1];
    for (let at = 0; at < monomial.length; at++) value *= atoms[monomial.charCodeAt(at)];
    total += value;
  }
  return total;
}

/** `p` with a polynomial in the place of each atom. */
export function composed(p: Polynomial, replace: (atom: number) => Polynomial): Polynomial {
  let total: Polynomial = [];
  for (const [monomial, coefficient] of p) {
    let term = constant(coefficient);
    for (let at = 0; at < monomial.length; at++) term = product(term, replace(monomial.charCodeAt(at)));
    total = sum(total, term);
  }
  return total;
}

export const atomAlone = (atom: number): Polynomial => [[String.fromCharCode(atom), 1]];

/** A number that `p` is never under, given the least value of each atom. It is −∞ if none is found. */
export function lowerBound(p: Polynomial, lows: ArrayLike<number>): number {
  let rises = true;
  for (const [monomial, coefficient] of p) {
    for (let at = 0; at < monomial.length; at++) {
      const low = lows[monomial.charCodeAt(at)];
      if (low === -Infinity) return low;
      rises &&= low >= 0 && coefficient > 0;
    }
  }
  if (rises) return valueAt(p, lows);
  if (p[0][1] < 0) return -Infinity;
  // Counted from their least values, the atoms are all zero or more.
  const shifted = composed(p, (atom) => sum(atomAlone(atom), constant(lows[atom])));
  return shifted.every(([monomial, coefficient]) => !monomial || coefficient > 0) ? constantIn(shifted) : -Infinity;
}
