// A team of neighbouring threads that takes one row through rounds of reductions.

import { type Dim, dim, type Graph, type OpOf, type Rows, traverse, type Value } from '@sinter/core';
import { type Accumulator, accumulatorFor } from './accumulators.js';
import type { Emitter } from './emitter.js';
import { counter, type Index, plus, scaled, shifted } from './indices.js';
import type { Writer } from './writer.js';

const WARP = 32;

export interface RowLayout {
  /** Neighbouring elements that a member takes at a time. */
  readonly run: number;
  /** A power of two. */
  readonly teamSize: Dim;
  /** How many runs each member holds in registers. It is 0 if they are too many, and are loaded in each round. */
  readonly held: number;
}

/** The reductions, in rounds. Each needs only those of earlier rounds. */
export function roundsOf({ outputs }: Graph): Value[][] {
  const rounds: Value[][] = [];
  const depths = new Map<Value, number>();
  for (const value of traverse(outputs)) {
    const depth = Math.max(0, ...value.inputs.map((input) => depths.get(input) as number));
    const reduces = value.op.kind === 'reduce';
    if (reduces) rounds[depth] = [...(rounds[depth] ?? []), value];
    depths.set(value, reduces ? depth + 1 : depth);
  }
  return rounds;
}

/** A run of a row's elements: their ranks in the row, and their positions among all the rows. */
interface Run {
  readonly ranks: readonly Index[];
  readonly positions: readonly Index[];
  /** The tests that fail if the run lies beyond the row's end, where it repeats the last one. */
  readonly tests: readonly string[];
}

interface Total extends Accumulator {
  readonly state: string;
}

export class RowTeam {
  private readonly writer: Writer;
  /** Sizes and places, as code. */
  private readonly size: string;
  private readonly runs: string;
  private readonly member: string;
  private readonly rowExists: string;
  private readonly row: Index;
  private readonly held: readonly Run[];

  /** With a `row`, the team is a whole block, and takes that one. */
  constructor(
    private readonly emitter: Emitter,
    private readonly rows: Rows,
    private readonly layout: RowLayout,
    row?: Index,
  ) {
    const { writer } = emitter;
    const index = writer.indexType;
    const own = (size: Dim): string => writer.ownSize(size);
    const count = own(rows.count);
    this.writer = writer;
    this.size = own(layout.teamSize);
    this.runs = own(dim.floorDiv(rows.length, layout.run));
    this.member = writer.constant('i32', `threadIdx.x & (${this.size} - 1)`);
    const place = `(${index})(threadIdx.x / (u32)${this.size})`;
    const team = writer.constant(
      index,
      `(${index})block * ${own(dim.floorDiv(writer.threads, layout.teamSize))} + ${place}`,
    );
    this.rowExists = `${team} < ${count}`;
    // A team beyond the last repeats the last one's work, because every thread must reach the shuffles.
    this.row = row ?? emitter.indices.declare(`minimum<${index}>(${team}, ${count} - 1)`, 0, dim.sub(rows.count, 1));
    this.held = Array.from({ length: layout.held }, (_, turn) => {
      const wanted = writer.constant(index, `${this.member} + ${turn} * ${this.size}`);
      const isInside =
        writer.specialised && dim.provesAtMost(dim.mul(layout.teamSize, (turn + 1) * layout.run), rows.length);
      if (isInside) return this.runAt(wanted, []);
      const clamped = writer.constant(index, `minimum<${index}>(${wanted}, ${this.runs} - 1)`);
      return this.runAt(clamped, [`${wanted} < ${this.runs}`]);
    });
  }

  /** Loads the runs that it holds of inputs that are one row long. */
  preload(inputs: readonly Value[]): void {
    for (const input of inputs) for (const { ranks } of this.held) this.emitter.emit(input, ranks);
  }

  /** Gives every member the results of one round. */
  reduce(reductions: readonly Value[]): void {
    const { emitter, writer } = this;
    const totals = reductions.map(({ op, inputs }): Total => {
      const accumulator = accumulatorFor((op as OpOf<'reduce'>).reducer, inputs[0].dtype);
      return { ...accumulator, state: writer.variable(accumulator.type, accumulator.initial) };
    });
    const inputs = reductions.map(({ inputs }) => inputs[0]);
    this.sweep(inputs, ({ ranks, tests }, elements) =>
      this.onlyIf(tests, () => {
        for (const [r, { state, lift, combine }] of totals.entries()) {
          for (const [lane, element] of elements[r].entries()) {
            const lifted = lift(element, () => emitter.indices.code(ranks[lane]));
            writer.line(`${state} = ${combine(state, lifted)};`);
          }
        }
      }),
    );
    this.joinLanes(totals);
    if (!writer.specialised || !dim.provesAtMost(this.layout.teamSize, WARP)) this.joinWarps(totals);
    for (const [r, { state, result }] of totals.entries())
      emitter.bind(reductions[r], [this.row], [emitter.result(result(state), reductions[r].dtype)]);
  }

  /** Stores the outputs, whose buffers are numbered from `first`. */
  store(outputs: readonly Value[], first: number): void {
    const { emitter, row } = this;
    const targets = outputs.map((value, i) => ({ value, pointer: `p${first + i}` }));
    const whole = targets.filter(({ value }) => value.numel !== this.rows.count);
    const values = whole.map(({ value }) => value);
    if (whole.length > 0) {
      this.sweep(values, ({ positions, tests }, elements) =>
        this.onlyIf([this.rowExists, ...tests], () => {
          for (const [i, { value, pointer }] of whole.entries()) emitter.store(pointer, value, positions, elements[i]);
        }),
      );
    }
    if (whole.length === targets.length) return;
    this.onlyIf([this.rowExists, `${this.member} == 0`], () => {
      for (const { value, pointer } of targets)
        if (!values.includes(value)) emitter.store(pointer, value, [row], emitter.emit(value, [row]));
    });
  }

  private runAt(name: string, tests: readonly string[]): Run {
    const { run } = this.layout;
    const { length } = this.rows;
    const first = scaled(counter(name, dim.floorDiv(length, run)), run);
    const ranks = Array.from({ length: run }, (_, lane) => shifted(first, lane));
    return { ranks, positions: ranks.map((rank) => plus(scaled(this.row, length), rank)), tests };
  }

  private onlyIf(tests: readonly string[], body: () => void): void {
    if (tests.length === 0) body();
    else this.writer.block(`if (${tests.join(' && ')})`, body);
  }

  /** Calls `use` with the elements of `values` in each of this member's runs. */
  sweep(values: readonly Value[], use: (run: Run, elements: string[][]) => void): void {
    const { emitter, writer, held } = this;
    const elementsIn = ({ positions }: Run): string[][] => values.map((value) => emitter.emit(value, positions));
    if (held.length > 0) {
      // These are named outside any block, so later rounds find them, and no load waits behind a store.
      for (const [turn, elements] of held.map(elementsIn).entries()) use(held[turn], elements);
      return;
    }
    const turn = writer.freshName();
    if (writer.specialised) writer.line('#pragma unroll 4');
    writer.block(
      `for (${writer.indexType} ${turn} = ${this.member}; ${turn} < ${this.runs}; ${turn} += ${this.size})`,
      () => {
        const run = this.runAt(turn, []);
        use(run, elementsIn(run));
      },
    );
  }

  /** Joins the totals of the members that share a warp. */
  private joinLanes(totals: readonly Total[]): void {
    const { writer } = this;
    if (writer.specialised && typeof this.layout.teamSize === 'number') writer.line('#pragma unroll');
    writer.block(`for (i32 apart = minimum<i32>(${this.size}, ${WARP}) / 2; apart > 0; apart /= 2)`, () => {
      for (const { type, state, combine } of totals) {
        const other = writer.variable(`const ${type}`, `exchange(${state}, apart)`);
        writer.line(`${state} = ${combine(state, other)};`);
      }
    });
  }

  /** Joins the totals of a team's warps. Each total has cells of its own, so one barrier is enough. */
  private joinWarps(totals: readonly Total[]): void {
    const { writer } = this;
    writer.block(`if (${this.size} > ${WARP})`, () => {
      for (const { type, state } of totals) {
        writer.line(`__shared__ ${type} ${state}_of[${writer.threads / WARP}];`);
        writer.line(`if (threadIdx.x % ${WARP} == 0) ${state}_of[threadIdx.x / ${WARP}] = ${state};`);
      }
      writer.line('__syncthreads();');
      const first = writer.constant('i32', `(threadIdx.x - ${this.member}) / ${WARP}`);
      for (const { state } of totals) writer.line(`${state} = ${state}_of[${first}];`);
      writer.block(`for (i32 warp = 1; warp < ${this.size} / ${WARP}; ++warp)`, () => {
        for (const { state, combine } of totals)
          writer.line(`${state} = ${combine(state, `${state}_of[${first} + warp]`)};`);
      });
    });
  }
}
