import { SinterError } from '../errors.js';
import {
  atomAlone,
  composed,
  constant,
  constantIn,
  contentOf,
  divided,
  lowerBound,
  negated,
  type Polynomial,
  sum,
  valueAt,
} from './polynomial.js';

/** A size or an offset: a number, or an expression over variables. */
export type Dim = number | SymInt;
export type Dims = readonly Dim[];

/** A polynomial in the atoms of one `ShapeEnv`. Equal polynomials are one object, so `===` proves equality. */
export class SymInt {
  /** What it is at the variables' examples. */
  readonly example: number;
  /** @internal Its simplest form, as of a count of the environment's equations. */
  simplest: { readonly equations: number; readonly dim: Dim } | undefined;
  /** @internal Its results with other sizes, since a kernel's writer asks for the same ones again and again. */
  readonly sums = new Map<Dim, Dim>();
  readonly products = new Map<Dim, Dim>();
  readonly quotients = new Map<Dim, Dim | undefined>();
  /** @internal Once true, it stays so, since guards are only added. */
  isNonNegative = false;

  constructor(
    readonly env: ShapeEnv,
    readonly id: number,
    readonly terms: Polynomial,
  ) {
    this.example = valueAt(terms, env.examples);
  }

  /** Code that takes it for a number gets one that stays true. */
  valueOf(): number {
    return this.env.pin(this);
  }

  toString(): string {
    return this.env.textOf(this.terms);
  }
}

/** A function of sizes that is no polynomial, such as a floor division. */
export interface SizeFunction {
  /** Tells it from other functions, and names it in reports. */
  readonly name: string;
  /** It must not throw, whatever it is given. */
  compute(...args: number[]): number;
  /** The same call on simpler arguments, if that may simplify further. */
  apply?(...args: Dim[]): Dim;
}

/** A variable, or a function's result. */
export interface Atom {
  readonly name: string;
  readonly fn?: SizeFunction;
  readonly args: Dims;
}

/** Something that a program assumes of its sizes. */
export interface Guard {
  readonly dim: SymInt;
  readonly is: 'zero' | 'nonZero' | 'nonNegative';
  /** The op or the pass that assumed it. */
  readonly origin: string;
}

/** A monomial names each atom by one character. */
const MAX_ATOMS = 0xffff;
const MAX_NAME = 40;

export const termsOf = (dim: Dim): Polynomial => (typeof dim === 'number' ? constant(dim) : dim.terms);

/** The variables of one general program, the expressions over them, and what the program assumes of those. */
export class ShapeEnv {
  readonly atoms: Atom[] = [];
  /** For each atom, its example, and the least that the guards let it be. */
  readonly examples: number[] = [];
  readonly lows: number[] = [];
  readonly guards: Guard[] = [];
  /** The sizes that were taken as plain numbers, and by what. */
  readonly pins: { readonly dim: SymInt; readonly origin: string }[] = [];
  /** Whatever is now building or compiling, for the guards that it records. */
  origin = 'the inputs';
  private readonly interned = new Map<string, SymInt>();
  private readonly applied = new Map<string, Dim>();
  private readonly guarded = new Set<string>();
  /** Atoms that an equality has solved for. */
  private readonly solved = new Map<number, Dim>();
  private readonly resolving = new Set<number>();

  /** A new variable, which is never under `low`. */
  variable(name: string, example: number, low = 1): SymInt {
    const dim = this.addAtom({ name: name.replace(/\W/g, '_').slice(0, MAX_NAME), args: [] }, example, low);
    if (low > -Infinity) this.record(sum(dim.terms, constant(-low)), 'nonNegative');
    return dim;
  }

  intern(terms: Polynomial): Dim {
    if (terms.length === 0 || terms[0][0] === '') return constantIn(terms);
    let key = '';
    for (const [monomial, coefficient] of terms) key += `${coefficient}*${monomial.length}:${monomial}`;
    let dim = this.interned.get(key);
    if (!dim) {
      dim = new SymInt(this, this.interned.size, terms);
      this.interned.set(key, dim);
    }
    return dim;
  }

  /** The atom for a function's result, which is never under `low`. */
  apply(fn: SizeFunction, args: Dims, low: number): Dim {
    const key = `${fn.name}(${args.map((arg) => (typeof arg === 'number' ? arg : `#${arg.id}`))})`;
    let dim = this.applied.get(key);
    if (dim === undefined) {
      const example = fn.compute(...args.map((arg) => (typeof arg === 'number' ? arg : arg.example)));
      dim = this.addAtom({ name: fn.name, fn, args }, example, low);
      this.applied.set(key, dim);
    }
    return dim;
  }

  /** `dim` with what the equalities so far say of its atoms put in. */
  simplify(dim: SymInt): Dim {
    const equations = this.solved.size;
    if (equations === 0) return dim;
    if (dim.simplest?.equations !== equations) {
      dim.simplest = { equations, dim: this.intern(composed(dim.terms, (atom) => termsOf(this.resolve(atom)))) };
    }
    return dim.simplest.dim;
  }

  /** Whether `dim` is zero or more at every size that passes the guards so far. */
  provesNonNegative(dim: SymInt): boolean {
    dim.isNonNegative ||= lowerBound(dim.terms, this.lows) >= 0;
    return dim.isNonNegative;
  }

  /** Assumes from now on what is true of the example. */
  guard(dim: SymInt, is: Guard['is']): void {
    if (!this.record(dim.terms, is)) return;
    if (is === 'zero') this.solve(dim.terms);
    const [[monomial, factor], second] = dim.terms;
    if (is === 'nonNegative' && monomial.length === 1 && factor > 0 && !second?.[0]) {
      const atom = monomial.charCodeAt(0);
      this.lows[atom] = Math.max(this.lows[atom], Math.ceil(-constantIn(dim.terms) / factor) + 0);
    }
  }

  /** The example of `dim`, which is from now on the only value that it may have. */
  pin(given: SymInt): number {
    const dim = this.simplify(given);
    if (typeof dim === 'number') return dim;
    const difference = this.intern(sum(dim.terms, constant(-dim.example))) as SymInt;
    if (!this.guarded.has(`zero ${difference.id}`)) this.pins.push({ dim, origin: this.origin });
    this.guard(difference, 'zero');
    return dim.example;
  }

  textOf(terms: Polynomial, depth = 2): string {
    const nameOf = (atom: number): string => {
      const { name, fn, args } = this.atoms[atom];
      if (!fn) return name;
      return `${name}(${depth > 0 ? args.map((arg) => this.textOf(termsOf(arg), depth - 1)).join(', ') : '…'})`;
    };
    const texts = terms.map(([monomial, coefficient]) => {
      const factors = monomial.split('').map((atom) => nameOf(atom.charCodeAt(0)));
      const number = Math.abs(coefficient) === 1 && monomial ? [] : [Math.abs(coefficient)];
      return (coefficient < 0 ? '-' : '+') + [...number, ...factors.reverse()].join('*');
    });
    return texts.join('').replace(/^\+/, '') || '0';
  }

  private addAtom(atom: Atom, example: number, low: number): SymInt {
    if (this.atoms.length === MAX_ATOMS) {
      throw new SinterError('UNSUPPORTED', `a general program may have at most ${MAX_ATOMS} sizes`);
    }
    this.examples.push(example);
    this.lows.push(low);
    return this.intern(atomAlone(this.atoms.push(atom) - 1)) as SymInt;
  }

  private record(terms: Polynomial, is: Guard['is']): boolean {
    const dim = this.intern(terms) as SymInt;
    const key = `${is} ${dim.id}`;
    if (this.guarded.has(key)) return false;
    this.guarded.add(key);
    if (is === 'nonNegative') dim.isNonNegative = true;
    this.guards.push({ dim, is, origin: this.origin });
    return true;
  }

  private resolve(atom: number): Dim {
    const itself = this.intern(atomAlone(atom));
    // Equalities may lead back to the atom that they started from.
    if (this.resolving.has(atom)) return itself;
    this.resolving.add(atom);
    try {
      const simplified = (dim: Dim): Dim => (typeof dim === 'number' ? dim : this.simplify(dim));
      const solution = this.solved.get(atom);
      if (solution !== undefined) return simplified(solution);
      const { fn, args } = this.atoms[atom];
      const simpler = args.map(simplified);
      if (!fn || simpler.every((arg, i) => arg === args[i])) return itself;
      if (simpler.every((arg) => typeof arg === 'number')) return fn.compute(...simpler);
      const result = fn.apply?.(...simpler) ?? this.apply(fn, simpler, this.lows[atom]);
      this.inheritLow(result, atom);
      return simplified(result);
    } finally {
      this.resolving.delete(atom);
    }
  }

  /** If `dim`, which equals `atom`, is itself an atom, it is no less than that one may be. */
  private inheritLow(dim: Dim, atom: number): void {
    const [first, second] = termsOf(dim);
    if (first?.[0].length !== 1 || first[1] !== 1 || second) return;
    const heir = first[0].charCodeAt(0);
    this.lows[heir] = Math.max(this.lows[heir], this.lows[atom]);
  }

  /** Solves `zero` = 0 for its newest atom, if that stands in it alone and once. */
  private solve(zero: Polynomial): void {
    let terms = divided(zero, constant(Number.isInteger(constantIn(zero)) ? contentOf(zero) : 1))[0];
    for (const factor of terms[0]?.[0].split('') ?? []) {
      const [quotient, remainder] = divided(terms, [[factor, 1]]);
      if (remainder.length === 0 && this.lows[factor.charCodeAt(0)] > 0) terms = quotient;
    }
    const newest = String.fromCharCode(Math.max(...terms.map(([monomial]) => monomial.charCodeAt(0) || 0)));
    const [own, ...others] = terms.filter(([monomial]) => monomial[0] === newest);
    if (own?.[0] !== newest || Math.abs(own[1]) !== 1 || others.length > 0) return;
    const rest = terms.filter((term) => term !== own);
    const solution = this.intern(own[1] > 0 ? negated(rest) : rest);
    this.inheritLow(solution, newest.charCodeAt(0));
    this.solved.set(newest.charCodeAt(0), solution);
  }
}
