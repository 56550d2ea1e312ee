import { valueAt } from './polynomial.js';
import type { Dim, Dims, Guard, ShapeEnv } from './shape-env.js';

/** The values of an environment's variables in one run, and so of every size. */
export class Binding {
  private readonly atoms: number[] = [];
  private variablesTaken = 0;

  /** `variables` are in the order in which the environment made them. */
  constructor(
    readonly env: ShapeEnv,
    readonly variables: readonly number[],
  ) {}

  of(dim: Dim): number {
    if (typeof dim === 'number') return dim;
    if (this.atoms.length < this.env.atoms.length) this.computeAtoms();
    return valueAt(dim.terms, this.atoms);
  }

  shapeOf(dims: Dims): number[] {
    return dims.map((dim) => this.of(dim));
  }

  /** The first guard that these sizes fail. */
  brokenGuard(): Guard | undefined {
    return this.env.guards.find(({ dim, is }) => {
      const value = this.of(dim);
      return !(is === 'zero' ? value === 0 : is === 'nonZero' ? Math.abs(value) > 0 : value >= 0);
    });
  }

  /** An atom's arguments are over earlier atoms. */
  private computeAtoms(): void {
    const { atoms, env } = this;
    const argumentOf = (dim: Dim): number => (typeof dim === 'number' ? dim : valueAt(dim.terms, atoms));
    for (let i = atoms.length; i < env.atoms.length; i++) {
      const { fn, args } = env.atoms[i];
      atoms.push(fn ? fn.compute(...args.map(argumentOf)) : this.variables[this.variablesTaken++]);
    }
  }
}
