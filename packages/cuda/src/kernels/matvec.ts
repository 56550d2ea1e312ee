// The kernel of a step with matvecs. A block takes a few rows of each matrix, and loads all of them before it waits for
// the kernel ahead, so that the memory is busy from one step to the next. It then computes the vector, if that is no
// input, multiplies, and finishes its elements of the results.

import {
  behindReshapes,
  chunkOf,
  dim,
  type Graph,
  keyOf,
  type MatrixFormat,
  matrixOf,
  stridesOf,
  traverse,
  type Value,
} from '@sinter/core';
import { Emitter } from './emitter.js';
import { ceilPowerOfTwo, extentsOf, indexTypeFor } from './fused.js';
import { counter, fixed, type Index, shifted, weighted } from './indices.js';
import { rowPointers } from './matrix-rows.js';
import { RowTeam, roundsOf } from './row-team.js';
import { fromStorage, literalCode } from './scalars.js';
import { type Kernel, Writer } from './writer.js';

const WARP = 32;
const TEAMS = [256, 128, 64, 32];
/** The vector passes through shared memory in runs of this many floats. */
const RUN = 4;
const MAX_HELD_RUNS = 8;
/** A warp sums at most this many rows at once. */
const MAX_SUMS = 16;
/** With this many loads in flight, so many threads fit in a multiprocessor's registers, and keep the memory busy. */
const USUAL_LOADS = 8;
const RESIDENT_THREADS = 768;
/** A small matrix takes fewer blocks than a large GPU has room for, which leaves it to the next steps' loads. */
const MIN_BLOCKS = 64;

export interface MatvecLayout {
  readonly threads: number;
  /** How many threads share a row, each taking every so many chunks. */
  readonly team: number;
  /** How many rows of each matrix a team takes. A power of two. */
  readonly rows: number;
}

export const matvecsIn = ({ outputs }: Graph): Value[] => traverse(outputs).filter(({ op }) => op.kind === 'matvec');

const chunksOf = (matvec: Value): number => matvec.inputs[1].shape[2] / chunkOf(matrixOf(matvec).format);

/** A layout in which a thread makes about `loads` loads, unless that would leave much of the GPU with no block. */
export function matvecLayout(matvecs: readonly Value[], loads = USUAL_LOADS, threads = TEAMS[0]): MatvecLayout {
  const [first] = matvecs;
  const [chunks, columns] = [chunksOf(first), first.shape[1]];
  const turnsOf = (team: number): number => Math.ceil(chunks / team);
  const layoutOf = (team: number): MatvecLayout => {
    const blocksOf = (rows: number): number => dim.hint(first.dims[0]) * Math.ceil(columns / ((threads / team) * rows));
    const most = Math.min(loads / turnsOf(team), MAX_SUMS) / matvecs.length;
    let rows = 1;
    while (2 * rows <= most && blocksOf(2 * rows) >= MIN_BLOCKS) rows *= 2;
    return { threads, team, rows };
  };
  // Packed weights keep a thread busy, and reading its chunk of the vector costs it about as much as one row does.
  const costOf = ({ team, rows }: MatvecLayout): number =>
    team * turnsOf(team) * (matrixOf(first).format.blocks ? 1 + 1 / (rows * matvecs.length) : 1);
  return TEAMS.filter((team) => team === threads || (team < threads && turnsOf(team) * matvecs.length <= loads))
    .map(layoutOf)
    .reduce((best, other) => (costOf(other) < costOf(best) ? other : best));
}

/** The usual layout, and then the others that are worth timing. */
export function matvecLayouts(matvecs: readonly Value[]): MatvecLayout[] {
  const layouts = [TEAMS[0], TEAMS[1]].flatMap((threads) =>
    [1, 0.5, 2].map((times) => matvecLayout(matvecs, times * USUAL_LOADS, threads)),
  );
  return [...new Map(layouts.map((layout) => [keyOf(layout), layout])).values()];
}

export const isConstant = ({ op }: Value): boolean => op.kind === 'parameter' && op.role === 'weight';

/** The inputs that have an element for each element of `roots`, and so can be loaded before they are needed. */
function pointwiseInputs(roots: readonly Value[], numel: Value['numel']): Value[] {
  const isPointwise = (value: Value): boolean =>
    value.numel === numel && ['elementwise', 'cast', 'reshape'].includes(value.op.kind);
  return traverse(roots, (value) => !isPointwise(value)).filter(
    (value) => value.op.kind === 'parameter' && value.numel === numel,
  );
}

class MatvecWriter {
  private readonly writer: Writer;
  private readonly emitter: Emitter;
  private readonly vectors: Value;
  private readonly chunk: number;
  private readonly chunks: number;
  private readonly turns: number;
  private readonly columns: number;
  private readonly vector: Index;
  /** The element of the results that this thread finishes, if it finishes any. */
  private readonly position: Index;

  constructor(
    private readonly graph: Graph,
    private readonly matvecs: readonly Value[],
    private readonly layout: MatvecLayout,
  ) {
    const [first] = matvecs;
    const { threads, team, rows } = layout;
    const writer = new Writer(true, indexTypeFor(extentsOf(graph)));
    [this.writer, this.emitter] = [writer, new Emitter(writer, graph.parameters)];
    [this.vectors, this.columns] = [first.inputs[0], first.shape[1]];
    [this.chunk, this.chunks] = [chunkOf(matrixOf(first).format), chunksOf(first)];
    this.turns = Math.ceil(this.chunks / team);
    writer.threads = threads;
    if (this.turns * rows * matvecs.length <= USUAL_LOADS) writer.residentBlocks = RESIDENT_THREADS / threads;
    writer.include('matvec');
    // Blocks that read the same rows are neighbours, so all but the first find them in the cache.
    const count = writer.size(first.dims[0]);
    writer.line(`typedef ${writer.indexType} Int;
  const Int member = threadIdx.x % ${team}, team = threadIdx.x / ${team};
  const Int firstColumn = (Int)(block / ${count}) * ${(threads / team) * rows};`);
    this.vector = first.dims[0] === 1 ? fixed(0) : counter(writer.constant('Int', `block % ${count}`), first.dims[0]);
    const own = this.columnAt(`minimum<Int>(threadIdx.x, ${(threads / team) * rows - 1})`);
    this.position = weighted([this.vector, own], [this.columns, 1]);
  }

  write(): Kernel {
    const { writer, emitter, graph, matvecs, layout } = this;
    const { parameters, outputs } = graph;
    const terms = pointwiseInputs(outputs, matvecs[0].numel);
    const choosesRows = matvecs.some((matvec) => matrixOf(matvec).indices.length > 0);
    if (choosesRows) writer.wait();
    for (const [which, matvec] of matvecs.entries()) this.loadRows(which, matvec);
    const prologue = behindReshapes(this.vectors).op.kind === 'parameter' ? undefined : this.beginPrologue();
    for (const term of terms.filter(isConstant)) emitter.emit(term, [this.position]);
    if (!choosesRows) writer.wait();
    for (const term of terms) emitter.emit(term, [this.position]);
    if (prologue) this.stageVector(prologue);
    writer.line(`float sums[${matvecs.length}][${layout.rows}] = {};`);
    for (let turn = 0; turn < this.turns; turn++) this.multiply(turn, prologue !== undefined);
    this.finish();
    const tiles = Math.ceil(this.columns / ((layout.threads / layout.team) * layout.rows));
    const dtypes = [...parameters, ...outputs].map(({ dtype }) => dtype);
    return writer.finish(dtypes, dim.mul(matvecs[0].dims[0], tiles));
  }

  /** A column beyond the last repeats it, and so does a chunk, so that every thread may load. */
  private columnAt(offset: string): Index {
    const last = this.columns - 1;
    return this.emitter.indices.declare(`minimum<Int>(firstColumn + ${offset}, ${last})`, 0, last);
  }

  private chunkAt(turn: number): string {
    return this.writer.constant('Int', `minimum<Int>(member + ${turn * this.layout.team}, ${this.chunks - 1})`);
  }

  /** The parts of a chunk that have a scale of their own. */
  private partsOf({ blocks }: MatrixFormat): { first: number; count: number }[] {
    const count = blocks && blocks.blockSize % this.chunk !== 0 ? this.chunk / 2 : this.chunk;
    return Array.from({ length: this.chunk / count }, (_, part) => ({ first: part * count, count }));
  }

  private loadRows(which: number, matvec: Value): void {
    const { writer, emitter, turns, chunk } = this;
    const { rows } = this.layout;
    const [{ format }, matrix] = [matrixOf(matvec), matvec.inputs[1]];
    const { blocks } = format;
    const words = blocks ? (chunk * blocks.bits) / 32 : 4;
    writer.line(`Pack<u32, ${words}> rows${which}[${turns}][${rows}];`);
    for (let row = 0; row < rows; row++) {
      const place = [matrix.dims[0] === 1 ? fixed(0) : this.vector, this.columnAt(`team * ${rows} + ${row}`), fixed(0)];
      const pointers = rowPointers(emitter, matrix, weighted(place, stridesOf(matrix.dims)));
      const [elements, ...others] = pointers.map((pointer) => writer.constant('auto', pointer));
      for (let turn = 0; turn < turns; turn++) {
        const at = this.chunkAt(turn);
        writer.line(`rows${which}[${turn}][${row}] = load_once<${words}>((const u32*)${elements} + ${at} * ${words});`);
        for (const [i, pointer] of others.entries()) {
          for (const { first } of this.partsOf(format)) {
            const name = `${['scale', 'zero'][i]}${which}_${turn}_${row}_${first}`;
            writer.line(`const auto ${name} = ${pointer}[(u32)(${at} * ${chunk} + ${first}) / ${blocks?.blockSize}];`);
          }
        }
      }
    }
    if (!blocks?.table) return;
    const numbers = blocks.table.map((number) => literalCode(number, 'float32'));
    writer.line(`__shared__ float table${which}[${numbers.length}];
  if (threadIdx.x == 0) { ${numbers.map((number, i) => `table${which}[${i}] = ${number};`).join(' ')} }
  __syncthreads();`);
  }

  /** Loads the constants that the vector is made with, such as a norm's gains. */
  private beginPrologue(): RowTeam {
    const { emitter, vectors } = this;
    const [count, length] = [vectors.dims[0], vectors.shape[1]];
    const turns = Math.ceil(length / RUN / this.layout.threads);
    const layout = { run: RUN, teamSize: this.layout.threads, held: turns <= MAX_HELD_RUNS ? turns : 0 };
    const team = new RowTeam(emitter, { count, length }, layout, this.vector);
    team.preload(traverse([vectors]).filter((value) => isConstant(value) && value.numel === length));
    return team;
  }

  /** A chunk's runs lie far apart, so that neighbouring threads read neighbouring ones. An odd pitch spreads the writes. */
  private stageVector(team: RowTeam): void {
    const { writer, emitter, vectors } = this;
    const runs = this.chunk / RUN;
    writer.line(`__shared__ Pack<float, ${RUN}> staged[${runs}][${this.chunks | 1}];`);
    for (const round of roundsOf({ parameters: [], outputs: [vectors] })) team.reduce(round);
    team.sweep([vectors], ({ ranks }, [elements]) => {
      const run = writer.constant('u32', `(u32)(${emitter.indices.code(ranks[0])}) / ${RUN}`);
      writer.line(`staged[${run} % ${runs}][${run} / ${runs}] = {{${elements}}};`);
    });
    writer.line('__syncthreads();');
  }

  private vectorChunk(at: string, isStaged: boolean): string[] {
    const lanes = Array.from({ length: this.chunk }, (_, lane) => lane);
    if (isStaged) {
      const runAt = (lane: number): string => `staged[${Math.floor(lane / RUN)}][${at}]`;
      return lanes.map((lane) => `${this.writer.constant(`Pack<float, ${RUN}>`, runAt(lane))}.at[${lane % RUN}]`);
    }
    const first = weighted([this.vector, counter(at, this.chunks)], [this.chunks * this.chunk, this.chunk]);
    return this.emitter.emit(
      this.vectors,
      lanes.map((lane) => shifted(first, lane)),
    );
  }

  private multiply(turn: number, isStaged: boolean): void {
    const { writer, layout } = this;
    const elements = this.vectorChunk(this.chunkAt(turn), isStaged);
    const isWhole = (turn + 1) * layout.team <= this.chunks;
    writer.block(isWhole ? '' : `if (member + ${turn * layout.team} < ${this.chunks})`, () => {
      writer.line(`const float x[] = {${elements}};`);
      for (const [which, matvec] of this.matvecs.entries()) {
        const { format } = matrixOf(matvec);
        if (format.blocks) for (const part of this.partsOf(format)) this.addBlock(which, turn, format, part);
        else {
          const type = { float16: 'Float16', bfloat16: 'BFloat16' }[format.dtype as string] ?? 'Float32';
          writer.line(`add_products<0, ${this.chunk}>(sums[${which}], ${type}{}, rows${which}[${turn}], x);`);
        }
      }
    });
  }

  /** The zero point and the scale are applied once to a block's sum, and not to each weight. */
  private addBlock(which: number, turn: number, format: MatrixFormat, part: { first: number; count: number }): void {
    const { writer, layout } = this;
    const { bits, table, zeros, zero: common } = format.blocks as NonNullable<MatrixFormat['blocks']>;
    const isExact = this.vectors.dtype === 'float32';
    const type = table ? `Table<${bits}>` : `Fields<${bits}, ${isExact}>`;
    const range = `${part.first}, ${part.count}`;
    writer.block('', () => {
      writer.line(`float part[${layout.rows}] = {};
      add_products<${range}>(part, ${type}{${table ? `table${which}` : ''}}, rows${which}[${turn}], x);`);
      for (let row = 0; row < layout.rows; row++) {
        const name = `${which}_${turn}_${row}_${part.first}`;
        const zero = zeros ? fromStorage(`zero${name}`, zeros) : literalCode(common as number, 'float32');
        const isCentred = table || (!zeros && common === 2 ** (bits - 1) && (isExact || bits === 8));
        const excess = isCentred
          ? ''
          : ` - (${type}::offset + ${zero}) * ${writer.constant('float', `sum_of<${range}>(x)`)}`;
        writer.line(
          `sums[${which}][${row}] += ${fromStorage(`scale${name}`, format.dtype)} * (part[${row}]${excess});`,
        );
      }
    });
  }

  private finish(): void {
    const { writer, emitter, graph, matvecs, position } = this;
    const { threads, team, rows } = this.layout;
    const count = ceilPowerOfTwo(matvecs.length * rows);
    const sums = matvecs.flatMap((_, which) => Array.from({ length: rows }, (_, row) => `sums[${which}][${row}]`));
    writer.line(`__shared__ float parts[${threads / WARP}][${count}];
  float all[${count}] = {${sums}};
  const float own = warp_totals<${count}>(all);
  if (threadIdx.x % ${WARP / count} == 0) parts[threadIdx.x / ${WARP}][threadIdx.x % ${WARP} / ${WARP / count}] = own;
  __syncthreads();`);
    const finishes = `threadIdx.x < ${(threads / team) * rows} && firstColumn + threadIdx.x < ${this.columns}`;
    writer.block(`if (${finishes})`, () => {
      for (const [which, matvec] of matvecs.entries()) {
        const partOf = (warp: number): string =>
          `parts[threadIdx.x / ${rows} * ${team / WARP} + ${warp}][${which * rows} + threadIdx.x % ${rows}]`;
        const total = Array.from({ length: team / WARP }, (_, warp) => partOf(warp)).join(' + ');
        emitter.bind(matvec, [position], [emitter.result(total, 'float32')]);
      }
      for (const [i, output] of graph.outputs.entries())
        emitter.store(`p${graph.parameters.length + i}`, output, [position], emitter.emit(output, [position]));
    });
  }
}

/** Its buffers are the step's parameters, then its outputs. Plain sizes are always in its source. */
export function matvecKernel(graph: Graph, layout = matvecLayout(matvecsIn(graph))): Kernel {
  return new MatvecWriter(graph, matvecsIn(graph), layout).write();
}
