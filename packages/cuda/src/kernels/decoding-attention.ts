// Attention for a few queries, as a new token has. It waits for memory, so it uses no Tensor Cores. A block loads its first
// tile of a cache before it waits for the kernel ahead, and then computes the new keys by itself.
//
// With few keys, each query has one block. With many, a block takes all the queries that share them, but only a share of
// the keys, and a second kernel merges the shares, after Flash-Decoding (Dao and others, 2023).

import {
  type AttendOperands,
  bytesPer,
  type Dim,
  dim,
  type Graph,
  type OpOf,
  operandsOfAttend,
  stridesOf,
  traverse,
  type Value,
} from '@sinter/core';
import { Emitter } from './emitter.js';
import { ceilPowerOfTwo, extentsOf, indexTypeFor } from './fused.js';
import { counter, fixed, type Index, shifted, weighted } from './indices.js';
import { isConstant } from './matvec.js';
import { fromStorage, storageType } from './scalars.js';
import { pairedSegments, unwidened } from './segments.js';
import { type Kernel, Writer } from './writer.js';

const WARP = 32;
const LANES = 8;
/** The bytes of keys, and as many of values, that a thread holds in registers. */
const HELD_BYTES = 128;
const THREADS = { whole: 512, shared: 256 };
/** A block for each query goes through at most this many tiles. */
const MAX_WHOLE_TILES = 2;
const MAX_QUERIES_IN_BLOCK = 4;
/** Enough for two blocks on each multiprocessor of a large GPU. */
const WANTED_BLOCKS = 256;
const MAX_SHARES = 32;

interface Layout {
  readonly threads: number;
  /** How many queries a block takes, and into how many shares the keys are cut. */
  readonly queries: number;
  readonly shares: number;
}

/** Keys and their values, from the key numbered `start`. */
interface Segment {
  readonly start: Dim;
  readonly pair: readonly Value[];
}

const lengthOf = ({ pair }: Segment): Dim => pair[0].dims[1];
const isKnownAhead = (values: readonly Value[]): boolean =>
  traverse(values).every((value) => value.op.kind !== 'parameter' || isConstant(value));

/** What the kernels of one step have in common. */
class Form {
  readonly attend: Value;
  readonly operands: AttendOperands;
  /** The longest segment, and the others. */
  readonly cache: Segment;
  readonly others: readonly Segment[];
  /** How many threads share a key, and how many keys each holds. */
  readonly group: number;
  readonly turns: number;
  readonly width: number;

  constructor(readonly graph: Graph) {
    [this.attend] = graph.outputs;
    this.operands = operandsOfAttend(this.attend);
    const { keys, values } = this.operands;
    const segments = pairedSegments(keys, values, 1).map(({ start, pair }) => ({ start, pair: pair.map(unwidened) }));
    const rankOf = (segment: Segment): number =>
      dim.isSymbolic(lengthOf(segment)) ? Infinity : dim.hint(lengthOf(segment));
    this.cache = segments.reduce((best, other) => (rankOf(other) > rankOf(best) ? other : best));
    this.others = segments.filter((segment) => segment !== this.cache);
    this.width = values.shape[2];
    this.group = ceilPowerOfTwo(Math.max(keys.shape[2], this.width) / LANES);
    this.turns = HELD_BYTES / (LANES * Math.max(...this.cache.pair.map(({ dtype }) => bytesPer(dtype))));
  }

  /** A writer for one of its kernels, whose buffers are the step's parameters, its output and its scratch. */
  open(threads: number): Emitter {
    const writer = new Writer(true, indexTypeFor(extentsOf(this.graph)));
    writer.threads = threads;
    writer.include('decoding');
    writer.line(`typedef ${writer.indexType} Int;`);
    return new Emitter(writer, this.graph.parameters);
  }

  close({ writer }: Emitter, blocks: Dim): Kernel {
    return writer.finish([...[...this.graph.parameters, this.attend].map(({ dtype }) => dtype), 'float32'], blocks);
  }

  get scratch(): string {
    return `((Partial*)p${this.graph.parameters.length + 1})`;
  }

  /** Merges `count` partial results, which `part` gives for `i`, and stores the result's element. */
  finish(emitter: Emitter, row: Index, column: Index, count: number, part: string): void {
    const { writer, indices } = emitter;
    const { attend, operands } = this;
    const [sink = '-INFINITE'] = operands.sink ? emitter.emit(operands.sink, [row]) : [];
    writer.line(`const Partial whole = merge_partials<${count}>([&](int i) { return ${part}; }, ${sink});`);
    const { zeroRows } = attend.op as OpOf<'attend'>;
    const isZero = { none: 'false', empty: 'whole.total == 0', nan: '!(whole.total > 0)' }[zeroRows];
    const [samples, queries, heads] = attend.dims;
    const [sample, head, query] = indices.coordinates(row, [samples, heads, queries]);
    const position = weighted([sample, query, head, column], stridesOf(attend.dims));
    const result = emitter.result(`${isZero} ? 0 : whole.mixed / whole.total`, attend.dtype);
    emitter.store(`p${this.graph.parameters.length}`, attend, [position], [result]);
  }
}

class BlockWriter {
  private readonly emitter: Emitter;
  private readonly writer: Writer;
  private readonly batch: Index;
  /** The block's queries, among those of all the batch. One beyond the last repeats it. */
  private readonly rows: readonly Index[];
  private readonly parts: number;
  /** How many keys the block takes at a turn. */
  private readonly slots: number;

  constructor(
    private readonly form: Form,
    private readonly layout: Layout,
  ) {
    const { threads, queries, shares } = layout;
    const [batches, all] = [form.operands.queries.dims[0], form.operands.queries.shape[1]];
    this.emitter = form.open(threads);
    const { writer, indices } = this.emitter;
    [this.writer, this.parts, this.slots] = [writer, Math.ceil(all / queries), threads / form.group];
    writer.residentBlocks = 512 / threads;
    writer.line(`const Int lane = threadIdx.x % ${form.group}, slot = threadIdx.x / ${form.group};
  const Int share = block % ${shares}, firstQuery = block / ${shares} % ${this.parts} * ${queries};`);
    this.batch = indices.declare(`block / ${shares * this.parts}`, 0, dim.sub(batches, 1));
    this.rows = Array.from({ length: queries }, (_, i) => this.rowAt(`${i}`));
  }

  write(): Kernel {
    const { writer, form, layout, slots } = this;
    const { cache, turns, operands } = form;
    const tile = turns * slots;
    const isEarly = isKnownAhead(cache.pair);
    if (!isEarly) writer.wait();
    this.declareShare(isEarly);
    this.load('cached', cache, turns, 'begin', 'end');
    if (isEarly) writer.wait();
    this.loadQueries();
    writer.line(`RunningSoftmax<${form.group}> softmax[${layout.queries}];`);
    for (const segment of form.others) {
      const length = writer.size(lengthOf(segment));
      const isOneTurn = dim.provesAtMost(lengthOf(segment), slots);
      const header = isOneTurn ? 'if (constexpr Int start = 0; ' : `for (Int start = 0; start < ${length} && `;
      writer.block(`${header}share == 0${isOneTurn ? '' : `; start += ${slots}`})`, () => {
        this.load('fresh', segment, 1, 'start', length);
        this.take('fresh', segment, 1, 'start', length);
      });
    }
    this.take('cached', cache, turns, 'begin', 'end');
    const length = writer.size(lengthOf(cache));
    writer.line('#pragma unroll 1');
    writer.block(`for (Int start = begin + ${tile}; start < minimum<Int>(end, ${length}); start += ${tile})`, () => {
      this.load('later', cache, turns, 'start', 'end');
      this.take('later', cache, turns, 'start', 'end');
    });
    this.finish();
    return form.close(this.emitter, dim.mul(operands.queries.dims[0], this.parts * layout.shares));
  }

  private rowAt(query: string): Index {
    const all = this.form.operands.queries.shape[1];
    const within = this.emitter.indices.declare(`minimum<Int>(firstQuery + ${query}, ${all - 1})`, 0, all - 1);
    return weighted([this.batch, within], [all, 1]);
  }

  private unrolled(name: string, count: number, body: () => void): void {
    this.writer.line('#pragma unroll');
    this.writer.block(`for (Int ${name} = 0; ${name} < ${count}; ++${name})`, body);
  }

  /** The block's keys in the cache are those from `begin` up to `end`. Those before a sliding window are in no share. */
  private declareShare(isEarly: boolean): void {
    const { writer, emitter, form } = this;
    const { firstKey } = form.operands;
    const { shares } = this.layout;
    const firsts = firstKey && (!isEarly || isKnownAhead([firstKey])) ? emitter.emit(firstKey, this.rows) : ['0'];
    const first = firsts.reduce((a, b) => `minimum<Int>(${a}, ${b})`);
    const [start, length] = [form.cache.start, lengthOf(form.cache)].map((size) => writer.size(size));
    writer.line(`const Int hidden = minimum<Int>(maximum<Int>(${first}, ${start}) - ${start}, ${length});
  const Int each = (${length} - hidden + ${shares - 1}) / ${shares};
  const Int begin = hidden + share * each, end = minimum<Int>(begin + each, ${length});`);
  }

  /** The thread's eight elements of a row of `matrices`. A lane or a key beyond the last repeats it. */
  private elementsOf(matrices: Value, row: Index): string[] {
    const last = matrices.shape[2] / LANES - 1;
    const lane = this.emitter.indices.declare(`minimum<Int>(lane, ${last})`, 0, last);
    const first = weighted([row, lane], [matrices.shape[2], LANES]);
    return this.emitter.emit(
      matrices,
      Array.from({ length: LANES }, (_, i) => shifted(first, i)),
    );
  }

  private keyAt(segment: Segment, start: string, end: string): Index {
    const key = `maximum<Int>(minimum<Int>(${start} + turn * ${this.slots} + slot, ${end} - 1), 0)`;
    return lengthOf(segment) === 1 ? fixed(0) : this.emitter.indices.declare(key, 0, dim.sub(lengthOf(segment), 1));
  }

  private loadQueries(): void {
    const { queries } = this.form.operands;
    const rows = this.rows.map((row) => `{${this.elementsOf(queries, row)}}`);
    this.writer.line(`const float queries[][${LANES}] = {${rows}};`);
  }

  private load(name: string, segment: Segment, turns: number, start: string, end: string): void {
    const { writer, emitter } = this;
    for (const [i, { dtype }] of segment.pair.entries())
      writer.line(`Pack<${storageType(dtype)}, ${LANES}> ${name}${i}[${turns}];`);
    this.unrolled('turn', turns, () => {
      const row = weighted([this.batch, this.keyAt(segment, start, end)], [lengthOf(segment), 1]);
      for (const [i, matrices] of segment.pair.entries())
        writer.line(`${name}${i}[turn] = ${emitter.packed(matrices, this.elementsOf(matrices, row))};`);
    });
  }

  /** Code for the score of a row and a key, given their product. */
  private scoreOf(row: Index, key: Index, product: string): string {
    const { emitter } = this;
    const { products, scores, firstKey, lastKey } = this.form.operands;
    const position = weighted([row, key], [products.dims[2], 1]);
    emitter.bind(products, [position], [emitter.result(product, products.dtype)]);
    const at = emitter.indices.code(key);
    const tests = [
      ...(firstKey ? [`${at} >= ${emitter.emit(firstKey, [row])}`] : []),
      ...(lastKey ? [`${at} <= ${emitter.emit(lastKey, [row])}`] : []),
    ];
    return `${['isKey', ...tests].join(' && ')} ? ${emitter.emit(scores, [position])} : -INFINITE`;
  }

  /** Takes the keys that have been loaded into the running softmax. */
  private take(name: string, segment: Segment, turns: number, start: string, end: string): void {
    const { writer, form, rows } = this;
    const [key, value] = segment.pair.map(({ dtype }, i) => fromStorage(`${name}${i}[turn].at[i]`, dtype));
    const forRows = (line: (row: number) => string): string => rows.map((_, row) => line(row)).join(' ');
    const lanes = form.operands.keys.shape[2] / LANES;
    writer.block('', () => {
      writer.line(`float scores[${rows.length}][${turns}];`);
      this.unrolled('turn', turns, () => {
        writer.line(`const bool isKey = ${start} + turn * ${this.slots} + slot < ${end};
        float products[${rows.length}] = {};`);
        this.unrolled('i', LANES, () =>
          writer.line(forRows((row) => `products[${row}] += queries[${row}][i] * ${key};`)),
        );
        const at = shifted(this.keyAt(segment, start, end), segment.start);
        for (const [i, row] of rows.entries()) {
          const product = `group_sum<${form.group}>(${lanes < form.group ? `lane >= ${lanes} ? 0 : ` : ''}products[${i}])`;
          writer.line(`scores[${i}][turn] = ${this.scoreOf(row, at, product)};`);
        }
      });
      writer.line(forRows((row) => `softmax[${row}].weigh(scores[${row}]);`));
      this.unrolled('turn', turns, () =>
        writer.block(`if (${start} + turn * ${this.slots} + slot < ${end})`, () =>
          this.unrolled('i', LANES, () =>
            writer.line(forRows((row) => `softmax[${row}].mixed[i] += scores[${row}][turn] * ${value};`)),
          ),
        ),
      );
    });
  }

  /** The warps' sums meet in shared memory, and each thread merges them for an element. */
  private finish(): void {
    const { writer, emitter, form } = this;
    const { threads, queries, shares } = this.layout;
    const { width } = form;
    const warps = threads / WARP;
    writer.line(`__shared__ float tops[${queries}][${warps}], totals[${queries}][${warps}];
  __shared__ Pack<float, ${LANES}> mixed[${queries}][${warps}][${form.group}];`);
    this.unrolled('row', queries, () => {
      const lanes = Array.from({ length: LANES }, (_, i) => `softmax[row].mixed[${i}]`);
      writer.line(`const Int warp = threadIdx.x / ${WARP};
      softmax[row].join();
      if (threadIdx.x % ${WARP} < ${form.group}) mixed[row][warp][lane] = {{${lanes}}};
      if (threadIdx.x % ${WARP} == 0) tops[row][warp] = softmax[row].top, totals[row][warp] = softmax[row].total;`);
    });
    writer.line('__syncthreads();');
    const count = `minimum<Int>(${queries}, ${form.operands.queries.shape[1]} - firstQuery) * ${width}`;
    writer.block(`for (Int item = threadIdx.x; item < ${count}; item += ${threads})`, () => {
      writer.line(`const Int query = item / ${width}, column = item % ${width};`);
      const [row, column] = [this.rowAt('query'), counter('column', width)];
      const part = 'Partial{tops[query][i], totals[query][i], ((const float*)mixed[query][i])[column]}';
      if (shares === 1) return form.finish(emitter, row, column, warps, part);
      const place = emitter.indices.code(weighted([row, counter('share', shares), column], [shares * width, width, 1]));
      writer.line(`${form.scratch}[${place}] = merge_partials<${warps}>([&](int i) { return ${part}; }, -INFINITE);`);
    });
  }
}

function mergeKernel(form: Form, shares: number): Kernel {
  const { width, operands } = form;
  const emitter = form.open(dim.roundUp(width, WARP));
  const rows = dim.mul(operands.queries.dims[0], operands.queries.dims[1]);
  emitter.writer.block(`if (const Int row = block, column = threadIdx.x; column < ${width})`, () => {
    const part = `${form.scratch}[(row * ${shares} + i) * ${width} + column]`;
    form.finish(emitter, counter('row', rows), counter('column', width), shares, part);
  });
  return form.close(emitter, rows);
}

/** The kernels that suit the number of keys. If that is symbolic they are all, and each run gives some no blocks. */
export function decodingKernels(graph: Graph): { kernels: Kernel[]; scratch: Dim } {
  const form = new Form(graph);
  const [batches, all] = [form.operands.queries.dims[0], form.operands.queries.shape[1]];
  const threads = THREADS.whole;
  const most = (MAX_WHOLE_TILES * form.turns * threads) / form.group;
  const isLong = dim.derive(`isOver${most}`, (keys) => Number(keys > most), [lengthOf(form.cache)]);
  const parts = Math.ceil(all / MAX_QUERIES_IN_BLOCK);
  const shares = Math.min(MAX_SHARES, Math.ceil(WANTED_BLOCKS / (dim.hint(batches) * parts)));
  const whole = (): Kernel[] => [new BlockWriter(form, { threads, queries: 1, shares: 1 }).write()];
  const shared = (): Kernel[] => [
    new BlockWriter(form, { threads: THREADS.shared, queries: Math.ceil(all / parts), shares }).write(),
    ...(shares > 1 ? [mergeKernel(form, shares)] : []),
  ];
  const onlyIf = (flag: Dim, kernels: () => Kernel[]): Kernel[] =>
    flag === 0 ? [] : kernels().map((kernel) => ({ ...kernel, blocks: dim.mul(kernel.blocks, flag) }));
  const scratch = isLong === 0 || shares === 1 ? 0 : dim.mul(batches, all * shares * form.width * 3 * 4);
  return { kernels: [...onlyIf(dim.sub(1, isLong), whole), ...onlyIf(isLong, shared)], scratch };
}
