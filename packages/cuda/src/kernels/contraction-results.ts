// How a contraction's kernel turns its sums into the result of its step.

import {
  accumulatorOf,
  applyEpilogue,
  axesUpTo,
  bytesPer,
  contractionIn,
  type Dim,
  type Graph,
  isByteContraction,
  isPointwise,
  parameter,
  traverse,
  type Value,
} from '@sinter/core';
import { Emitter } from './emitter.js';
import { indexTypeFor } from './fused.js';
import { fixed, type Index, plus, scaled, shifted } from './indices.js';
import { storageType } from './scalars.js';
import { type Kernel, Writer } from './writer.js';

/** Neighbouring elements of a bare contraction. */
export interface Sums {
  /** Where the first belongs. It is aligned, and within the contraction even if `tests` fail. */
  readonly position: Index;
  readonly names: readonly string[];
  readonly tests: readonly string[];
}

/** Writes the kernel for a contraction's step. Its buffers are the step's parameters, then its result. */
export class ContractionEmitter extends Emitter {
  readonly contraction: Value;
  readonly output: Value;
  /** For operands of the epilogue that `prefetch` has loaded: the name of their elements, for each run. */
  private readonly prefetched = new Map<Sums, [Value, string][]>();

  constructor(body: Graph, specialised: boolean) {
    const contraction = contractionIn(body) as Value;
    const extents = [...body.parameters, contraction, ...contraction.inputs].map(({ numel }) => numel);
    super(new Writer(specialised, indexTypeFor(extents)), body.parameters);
    [this.contraction, this.output] = [contraction, body.outputs[0]];
    this.writer.sharesFractions = isByteContraction(contraction);
    this.writer.line(`typedef ${this.writer.indexType} Int;`);
  }

  /** The parameters that the epilogue reads in step with the sums, such as a residual. */
  private get residuals(): Value[] {
    const { contraction, output } = this;
    const isInStep = (value: Value): boolean => value.numel === output.numel && isPointwise(value);
    const reached = traverse([output, ...contraction.inputs.slice(2)], (value) => !isInStep(value));
    return reached.filter(({ op, numel }) => op.kind === 'parameter' && numel === output.numel);
  }

  /** Starts loading the residuals of some runs ahead of their sums, if a thread can hold them in `maxBytes`. */
  prefetch(runs: readonly Sums[], maxBytes: number): void {
    const { residuals, writer } = this;
    const count = runs.reduce((total, { names }) => total + names.length, 0);
    if (residuals.reduce((total, { dtype }) => total + count * bytesPer(dtype), 0) > maxBytes) return;
    for (const run of runs) {
      const loaded = residuals.map((value): [Value, string] => {
        const pack = `Pack<${storageType(value.dtype)}, ${run.names.length}>`;
        return [value, writer.variable(`const auto`, `held(*(const ${pack}*)(${this.address(value, run.position)}))`)];
      });
      this.prefetched.set(run, loaded);
    }
  }

  /** Applies the epilogue to some sums, and stores the results whose tests pass. */
  storeSums(runs: readonly Sums[]): void {
    const { contraction, output, writer } = this;
    // Every load comes before the first store, so that they are all in flight together.
    const results = runs.map((run) => {
      const bare = parameter({ dims: contraction.dims, dtype: accumulatorOf(contraction.dtype) });
      const positions = run.names.map((_, lane) => shifted(run.position, lane));
      for (const [value, held] of this.prefetched.get(run) ?? []) {
        const pack = writer.variable('const auto', `${held}.release()`);
        this.bind(value, positions, this.unpackAll(pack, positions.length, value.dtype));
      }
      this.bind(bare, positions, run.names);
      this.bind(contraction, positions, this.emit(applyEpilogue(contraction, bare), positions));
      return this.emit(output, positions);
    });
    for (const [i, { position, tests }] of runs.entries()) {
      writer.block(tests.length > 0 ? `if (${tests.join(' && ')})` : '', () =>
        this.store(`p${this.parameters.length}`, output, [position], results[i]),
      );
    }
  }

  finish(blocks: Dim): Kernel {
    return this.writer.finish(
      [...this.parameters, this.output].map(({ dtype }) => dtype),
      blocks,
    );
  }
}

/** How many neighbouring results a thread stores at once, out of rows of `count`, if its warp holds `columns`. */
export function runFor({ dtype }: Value, count: number, columns: number): number {
  let run = Math.min(16 / bytesPer(dtype), columns / 4);
  while (count % run !== 0) run /= 2;
  return run;
}

/** A row of a thread's Tensor Core accumulators. */
export interface SumRow {
  /** Of its first column in the result. */
  readonly position: Index;
  readonly tests: readonly string[];
  /** The name of one of its two sums in an accumulator. */
  nameOf(accumulator: number, which: number): string;
}

/**
 * A thread's sums as runs, in a list for each set of columns. Its warp has `columns` of the result's `count` from `left` on,
 * which lie as `column_of` puts them, and it is thread `t` of its four.
 */
export function runsOf(
  { indices, output }: ContractionEmitter,
  rows: readonly SumRow[],
  count: number,
  columns: number,
): Sums[][] {
  const run = runFor(output, count, columns);
  const [own, runs] = [Math.max(2, run), count / run];
  return axesUpTo(columns / 4 / run).map((i) => {
    const [set, within] = [Math.floor((i * run) / own), (i * run) % own];
    const at = `left / ${run} + ${(4 * set * own + within) / run} + t * ${own / run}`;
    const isWhole = count % columns === 0;
    const column = indices.declare(isWhole ? at : `minimum<Int>(${at}, ${indices.code(fixed(runs - 1))})`, 0, runs - 1);
    return rows.map(({ position, tests, nameOf }) => ({
      position: plus(position, scaled(column, run)),
      names: axesUpTo(run).map((lane) => nameOf((i * run + lane) >> 1, (i * run + lane) % 2)),
      tests: [...tests, ...(isWhole ? [] : [`${at} < ${indices.code(fixed(runs))}`])],
    }));
  });
}
