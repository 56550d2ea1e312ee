// Reductions inside a fused kernel. Several that share a shape and axes run in one loop, so they share their loads.

import { type Dim, dim, type OpOf, stridesOf, type Value } from '@sinter/core';
import { type Accumulator, accumulatorFor } from './accumulators.js';
import type { Emitter } from './emitter.js';
import { counter, type Index, plus, scaled, shifted, weighted } from './indices.js';
import { MAX_UNROLLED } from './views.js';
import { THREADS } from './writer.js';

const opOf = (reduction: Value): OpOf<'reduce'> => reduction.op as OpOf<'reduce'>;

/** The reduced axes: their sizes, and their strides in the input. */
export function reducedAxes(reduction: Value): { sizes: Dim[]; strides: Dim[] } {
  const [{ dims }] = reduction.inputs;
  const { axes } = opOf(reduction);
  return { sizes: axes.map((axis) => dims[axis]), strides: axes.map((axis) => stridesOf(dims)[axis]) };
}

/** Is given the positions in the reductions' input of each set of elements that they take in. */
export type Visitor = (positions: readonly Index[]) => void;

/** The running state of each reduction in each lane. */
class Totals {
  readonly accumulators: readonly Accumulator[];
  readonly states: string[][];
  private readonly starts: readonly Index[];

  constructor(
    private readonly emitter: Emitter,
    private readonly reductions: readonly Value[],
    positions: readonly Index[],
    private readonly visit: Visitor,
  ) {
    const [first] = reductions;
    this.accumulators = reductions.map((value) => accumulatorFor(opOf(value).reducer, value.inputs[0].dtype));
    this.states = this.accumulators.map(({ type, initial }) =>
      positions.map(() => emitter.writer.variable(type, initial)),
    );
    const strides = stridesOf(first.inputs[0].dims);
    this.starts = positions.map((position) => emitter.indices.strided(position, first.dims, strides));
  }

  /** Takes in elements for every lane: each has an offset into the input, and a rank among the reduced elements. */
  take(elements: readonly { offset: Index; rank: Index }[]): void {
    const { emitter } = this;
    const positions = this.starts.flatMap((start) => elements.map(({ offset }) => plus(start, offset)));
    this.reductions.forEach((reduction, r) => {
      const { lift, combine } = this.accumulators[r];
      emitter.emit(reduction.inputs[0], positions).forEach((element, i) => {
        const state = this.states[r][Math.floor(i / elements.length)];
        const lifted = lift(element, () => emitter.indices.code(elements[i % elements.length].rank));
        emitter.writer.line(`${state} = ${combine(state, lifted)};`);
      });
    });
    this.visit(positions);
  }

  results(): string[][] {
    return this.states.map((lanes, r) =>
      lanes.map((state) => this.emitter.result(this.accumulators[r].result(state), this.reductions[r].dtype)),
    );
  }
}

/** Each thread reduces its own elements, in a loop for each axis. */
export function emitReductions(
  emitter: Emitter,
  reductions: readonly Value[],
  positions: readonly Index[],
  visit: Visitor = () => {},
): string[][] {
  const totals = new Totals(emitter, reductions, positions, visit);
  const { sizes, strides } = reducedAxes(reductions[0]);
  const nest = (at: readonly Index[]): void => {
    if (at.length === sizes.length) {
      totals.take([{ offset: weighted(at, strides), rank: weighted(at, stridesOf(sizes)) }]);
      return;
    }
    const unroll = dim.provesAtMost(dim.product(sizes.slice(at.length)), MAX_UNROLLED);
    emitter.loop(sizes[at.length], unroll, (index) => nest([...at, index]));
  };
  nest([]);
  return totals.results();
}

/** The threads of a block that share the same results. */
export interface Team {
  /** A power of two. */
  readonly size: Dim;
  /** The name of this thread's place in the team, and how far apart members are in the block. */
  readonly member: string;
  readonly spacing: Dim;
  /** Neighbouring elements that a member takes at a time. */
  readonly run: number;
}

/** A team reduces its elements together, and joins its totals in shared memory. Member 0 has the results. */
export function emitTeamReductions(
  emitter: Emitter,
  reductions: readonly Value[],
  positions: readonly Index[],
  team: Team,
  visit: Visitor,
): string[][] {
  const { writer, indices } = emitter;
  const totals = new Totals(emitter, reductions, positions, visit);
  const { sizes, strides } = reducedAxes(reductions[0]);
  const [turn, turns] = [writer.freshName(), dim.floorDiv(dim.product(sizes), team.run)];
  const [members, spacing] = [writer.ownSize(team.size), writer.ownSize(team.spacing)];
  if (writer.specialised) writer.line(`#pragma unroll ${positions.length * team.run > 1 ? 4 : 8}`);
  writer.block(
    `for (${writer.indexType} ${turn} = ${team.member}; ${turn} < ${writer.ownSize(turns)}; ${turn} += ${members})`,
    () => {
      const first = scaled(counter(turn, turns), team.run);
      const ranks = Array.from({ length: team.run }, (_, i) => shifted(first, i));
      totals.take(ranks.map((rank) => ({ rank, offset: indices.strided(rank, sizes, strides) })));
    },
  );

  const fields = totals.accumulators.map(({ type }, r) => `${type} r${r}[${positions.length}][${THREADS}];`);
  writer.line(`__shared__ union { ${fields.join(' ')} } shared;`);
  totals.states.forEach((lanes, r) => {
    const cell = (lane: number, offset = ''): string => `shared.r${r}[${lane}][threadIdx.x${offset}]`;
    for (const [lane, state] of lanes.entries()) writer.line(`${cell(lane)} = ${state};`);
    writer.line('__syncthreads();');
    writer.block(`for (i32 half = ${members} / 2; half > 0; half /= 2)`, () => {
      writer.block(`if (${team.member} < half)`, () => {
        for (const [lane, state] of lanes.entries()) {
          const joined = totals.accumulators[r].combine(state, cell(lane, ` + half * ${spacing}`));
          writer.line(`${cell(lane)} = ${state} = ${joined};`);
        }
      });
      writer.line('__syncthreads();');
    });
  });
  return totals.results();
}
