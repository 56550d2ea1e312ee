// Runs a partition's pieces one after another. A decoder does so for every token, so names are resolved beforehand.

import type { HostArray, TensorType, Value } from '@sinter/core';
import type { Source } from './lowering.js';
import type { Operands } from './operands.js';
import type { PiecePrograms } from './piece-programs.js';
import type { Piece } from './pieces.js';
import type { Specialisation } from './specialisation.js';

/** A piece, with the slots of its values among a run's tensors. */
interface Leg {
  readonly piece: Piece;
  readonly programs: PiecePrograms;
  readonly inputs: readonly number[];
  readonly outputs: readonly number[];
  readonly measured: readonly number[];
  /** What pieces have made, and no later one needs. */
  readonly spent: number[];
}

export interface PiecewiseRun {
  readonly results: Value[];
  readonly programs: readonly Specialisation[];
}

export class Relay {
  private readonly legs: readonly Leg[];
  private readonly results: readonly number[];
  /** What each slot has before a run. The first are for the partition's inputs. */
  private readonly constants: readonly (TensorType | undefined)[];

  constructor(
    private readonly source: Source,
    pieces: readonly Piece[],
    programsFor: (piece: Piece) => PiecePrograms,
  ) {
    const slots = new Map(source.inputs.map((name, i) => [name, i]));
    const slotOf = (name: string): number => slots.get(name) ?? slots.set(name, slots.size).size - 1;
    const lastUsers = new Map<string, Leg>();
    this.legs = pieces.map((piece) => {
      const leg: Leg = {
        piece,
        programs: programsFor(piece),
        inputs: piece.inputs.map(({ name }) => slotOf(name)),
        outputs: piece.outputs.map(slotOf),
        measured: piece.measured.map(slotOf),
        spent: [],
      };
      for (const { name, use } of piece.inputs) if (use !== 'shape' && lastUsers.has(name)) lastUsers.set(name, leg);
      for (const name of piece.outputs) lastUsers.set(name, leg);
      return leg;
    });
    for (const name of source.outputs) lastUsers.delete(name);
    for (const [name, leg] of lastUsers) leg.spent.push(slotOf(name));
    this.results = source.outputs.map(slotOf);
    this.constants = [...slots.keys()].map((name) => source.constants.get(name));
  }

  /** Queues a run, and gives held results. */
  run(given: Operands): PiecewiseRun {
    const tensors = this.constants.slice();
    for (let i = 0; i < given.types.length; i++) tensors[i] = given.types[i];
    const held = new Array<Value | undefined>(tensors.length);
    try {
      const programs = this.legs.map((leg) => this.runLeg(leg, given, tensors, held));
      return { results: this.results.map((slot) => tensors[slot] as Value), programs };
    } catch (error) {
      for (const value of held) if (value) this.source.runtime.release(value);
      throw error;
    }
  }

  dispose(): void {
    for (const { programs } of this.legs) programs.dispose();
  }

  private runLeg(
    { piece, programs, inputs, outputs, measured, spent }: Leg,
    given: Operands,
    tensors: (TensorType | undefined)[],
    held: (Value | undefined)[],
  ): Specialisation {
    const { runtime } = this.source;
    const types = new Array<TensorType>(inputs.length);
    const elements = new Array<HostArray | undefined>(inputs.length);
    for (let i = 0; i < inputs.length; i++) {
      types[i] = tensors[inputs[i]] as TensorType;
      if (piece.inputs[i].use !== 'elements') continue;
      const made = held[inputs[i]];
      elements[i] = made ? (runtime.peek(made) ?? runtime.read(made)) : given.elements[inputs[i]];
    }
    const operands = { types, elements };
    const program = programs.obtain(piece, operands);
    const results = program.run(operands);
    for (let i = 0; i < outputs.length; i++) {
      tensors[outputs[i]] = results[i];
      held[outputs[i]] = results[i];
    }
    for (let i = 0; i < measured.length; i++) tensors[measured[i]] = program.measures[i];
    for (const slot of spent) {
      runtime.release(held[slot] as Value);
      held[slot] = undefined;
    }
    return program;
  }
}
