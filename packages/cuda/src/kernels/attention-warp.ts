// One warp's part in attention, after FlashAttention (Dao and others, 2022): it takes 16 queries through tiles of keys,
// with a running softmax. Both products use TF32 Tensor Core instructions, which hold 16-bit floats exactly. The
// emitter supplies the queries, keys and values through any views, and whatever is done to the scores.
//
// Thread 4g + t holds rows g and g + 8, and columns 2t and 2t + 1 of every eight. A sum does not depend on the order of
// its terms, so the inner axes are permuted to suit: a thread loads four neighbouring elements of depth at once, and
// the first product's results are the second one's operands just where they lie. The values' columns are permuted too,
// so that a thread loads and stores runs of them.

import { type Dim, dim, type OpOf, operandsOfAttend, scoresPathOf, stridesOf, type Value } from '@sinter/core';
import type { Emitter } from './emitter.js';
import { type Index, shifted, variable, weighted } from './indices.js';
import type { Writer } from './writer.js';

export const WARP_ROWS = 16;

/** Gives the code for a run of TF32 elements of a key's row. `key` is code for its place in the tile. */
export type TileReader = (key: string, first: Index, count: number) => string[];

export class AttentionWarp {
  readonly writer: Writer;
  readonly keys: Value;
  readonly values: Value;
  readonly depth: number;
  readonly width: number;
  /** How many neighbouring columns of the values a thread loads. Eight such runs make a group. */
  readonly run: number;
  private readonly scores: Value;
  private readonly batch: Index;
  private readonly rows: readonly Index[];
  private readonly t = variable('t', 0, 3);

  /** A block takes `rowsInBlock` queries. If they are only one warp's, all its warps take the same. */
  constructor(
    readonly emitter: Emitter,
    private readonly attend: Value,
    rowsInBlock: number,
  ) {
    const { writer, indices } = emitter;
    this.writer = writer;
    this.scores = scoresPathOf(attend).at(-1) as Value;
    [this.keys, this.values] = [this.scores.inputs[1], attend.inputs[1]];
    [this.depth, this.width] = [this.keys.shape[2], attend.shape[3]];
    this.run = this.width % 32 === 0 ? 4 : 2;
    const [batches, queries, keys] = this.scores.dims;
    const own = (size: Dim): string => writer.ownSize(size);
    writer.line(`typedef ${writer.indexType} Int;
  const Int queries = ${own(queries)}, keys = ${own(keys)}, blocks = ${own(dim.ceilDiv(queries, rowsInBlock))};
  const Int t = threadIdx.x % 4, g = threadIdx.x % 32 / 4, warp = threadIdx.x / 32;
  const Int firstRow = block % blocks * ${rowsInBlock}${rowsInBlock > WARP_ROWS ? ` + warp * ${WARP_ROWS}` : ''};
  u32 q[2][${this.depth / 4}];
  float mixed[${this.width / 8}][4] = {}, top[2] = {-INFINITE, -INFINITE}, total[2] = {};`);
    this.batch = indices.declare('block / blocks', 0, dim.sub(batches, 1));
    this.rows = [0, 8].map((down) => this.rowAt(`g + ${down}`));
    const { sink } = operandsOfAttend(attend);
    for (const [h, name] of (sink ? this.ofRows(sink) : []).entries())
      writer.line(
        `top[${h}] = ${name}, total[${h}] = t == 0 && top[${h}] != -INFINITE${rowsInBlock > WARP_ROWS ? '' : ' && warp == 0'};`,
      );
  }

  unrolled(name: string, count: number, body: (index: Index) => void): void {
    this.writer.line('#pragma unroll');
    this.writer.block(`for (Int ${name} = 0; ${name} < ${count}; ++${name})`, () => body(variable(name, 0, count - 1)));
  }

  /** A run of the keys' or the values' row `key`, as TF32. It is zeros beyond the last key. */
  read(matrices: Value, key: string, first: Index, count: number): string[] {
    return this.elementsOf(matrices, this.keyAt(key), first, count).map(
      (element) => `(${key} < keys ? ${element} : 0)`,
    );
  }

  loadQueries(): void {
    this.unrolled('d', this.depth / 16, (d) => {
      for (const [half, row] of this.rows.entries()) {
        const elements = this.elementsOf(this.scores.inputs[0], row, weighted([d, this.t], [16, 4]), 4);
        for (const [lane, element] of elements.entries()) this.writer.line(`q[${half}][4 * d + ${lane}] = ${element};`);
      }
    });
  }

  /** Takes in the `tile` keys from `start`. */
  takeTile(tile: number, keys: TileReader, values: TileReader): void {
    this.writer.line(`float s[${tile / 8}][4] = {};`);
    this.multiplyByKeys(tile / 8, keys);
    this.unrolled('n', tile / 8, () => this.score());
    this.weigh(tile / 8);
    this.mix(tile / 8, values);
  }

  /** Gives each of the four threads that share a row its whole total. */
  joinTotals(): void {
    this.writer.line(
      'for (int h = 0; h < 2; ++h) total[h] += exchange(total[h], 1), total[h] += exchange(total[h], 2);',
    );
  }

  /** The sums that this thread has for row g + 8h in group `e`. They start at its column 2t · run. */
  mixedIn(h: number): string[] {
    const { run } = this;
    return Array.from({ length: 2 * run }, (_, i) => `mixed[${run} * e + ${i % run}][${2 * h + Math.floor(i / run)}]`);
  }

  /** Stores `sums` / `total` in the warp's row `row`, from `column` on, if there is such a query. */
  store(pointer: string, row: string, column: Index, sums: readonly string[], total: string): void {
    const { writer, emitter, attend } = this;
    const [samples, length, heads] = attend.dims;
    const zero = { none: 'false', empty: `${total} == 0`, nan: `!(${total} > 0)` }[
      (attend.op as OpOf<'attend'>).zeroRows
    ];
    writer.block(`if (firstRow + ${row} < queries)`, () => {
      const flat = weighted([this.batch, this.rowAt(row)], [this.scores.dims[1], 1]);
      const [sample, head, query] = emitter.indices.coordinates(flat, [samples, heads, length]);
      const first = weighted([sample, query, head, column], stridesOf(attend.dims));
      const scale = writer.variable('const float', `1 / ${total}`);
      const results = sums.map((sum) => emitter.result(`${zero} ? 0 : ${sum} * ${scale}`, attend.dtype));
      emitter.store(pointer, attend, [first], results);
    });
  }

  /** A row or a key beyond the last repeats it, because every thread must take part in the products. */
  private rowAt(row: string): Index {
    return this.emitter.indices.declare(
      `minimum<Int>(firstRow + ${row}, queries - 1)`,
      0,
      dim.sub(this.scores.dims[1], 1),
    );
  }

  private ofRows(value: Value): string[] {
    const positions = this.rows.map((row) => weighted([this.batch, row], [this.scores.dims[1], 1]));
    return this.emitter.emit(value, positions);
  }

  private keyAt(key: string): Index {
    return this.emitter.indices.declare(`minimum<Int>(${key}, keys - 1)`, 0, dim.sub(this.scores.dims[2], 1));
  }

  private elementsOf(matrices: Value, row: Index, column: Index, count: number): string[] {
    const first = weighted([this.batch, row, column], stridesOf(matrices.dims));
    const positions = Array.from({ length: count }, (_, lane) => shifted(first, lane));
    return this.emitter.emit(matrices, positions).map((element) => `to_tf32(${element})`);
  }

  /** Neighbouring products add to different sums, so that none waits for the one before. */
  private multiplyByKeys(eighths: number, keys: TileReader): void {
    this.unrolled('d', this.depth / 16, (d) => {
      this.writer.line(`Pack<u32, 4> k[${eighths}];`);
      this.unrolled('n', eighths, () =>
        this.writer.line(`k[n] = {{${keys('8 * n + g', weighted([d, this.t], [16, 4]), 4)}}};`),
      );
      for (const at of [0, 2]) {
        const queries = [at, at + 1].flatMap((lane) => [0, 1].map((half) => `q[${half}][4 * d + ${lane}]`));
        this.unrolled('n', eighths, () =>
          this.writer.line(`multiply_tiles(s[n], ${queries}, k[n].at[${at}], k[n].at[${at + 1}]);`),
        );
      }
    });
  }

  /** Turns the products with the tile's keys 8n to 8n + 7 into scores. */
  private score(): void {
    const { writer, emitter } = this;
    const columns = [0, 1].map((right) => `start + 8 * n + 2 * t + ${right}`);
    const positions = this.rows.flatMap((row) =>
      this.pairOf(columns).map((key) => weighted([this.batch, row, key], stridesOf(this.scores.dims))),
    );
    // Clamped positions may coincide, but only where the result is not used.
    const products = positions.map((_, i) => emitter.result(`s[n][${i}]`, this.scores.dtype));
    emitter.bind(this.scores, positions.toReversed(), products.toReversed());
    const { firstKey, lastKey } = operandsOfAttend(this.attend);
    const [first, last] = [firstKey, lastKey].map((bound) => bound && this.ofRows(bound));
    for (const [i, score] of emitter.emit(this.attend.inputs[0], positions).entries()) {
      const [key, h] = [columns[i % 2], i >> 1];
      const seen = `${first ? ` && ${key} >= ${first[h]}` : ''}${last ? ` && ${key} <= ${last[h]}` : ''}`;
      writer.line(`s[n][${i}] = ${key} < keys${seen} ? ${score} : -INFINITE;`);
    }
  }

  /** Two neighbouring keys. With an even number of keys they are clamped as one, so that one load serves a mask. */
  private pairOf(columns: readonly string[]): Index[] {
    const pairs = dim.exactDiv(this.scores.dims[2], 2);
    if (!this.writer.specialised || typeof pairs !== 'number') return columns.map((column) => this.keyAt(column));
    const pair = this.emitter.indices.declare(`minimum<Int>(start / 2 + 4 * n + t, ${pairs - 1})`, 0, pairs - 1);
    return [0, 1].map((right) => shifted(weighted([pair], [2]), right));
  }

  /** Takes the scores into the running softmax, and leaves their weights in their place. */
  private weigh(eighths: number): void {
    const { writer } = this;
    this.unrolled('h', 2, () => {
      writer.line('float highest = top[h];');
      this.unrolled('n', eighths, () => writer.line('highest = fmaxf(highest, fmaxf(s[n][2 * h], s[n][2 * h + 1]));'));
      writer.line(`highest = fmaxf(highest, exchange(highest, 1));
      highest = fmaxf(highest, exchange(highest, 2));
      // While every score is −∞, subtracting the highest would give NaN.
      const float shift = highest == -INFINITE ? 0 : highest, fade = quick_exp(top[h] - shift);
      top[h] = highest;
      total[h] *= fade;`);
      this.unrolled('e', this.width / 8, () => writer.line('mixed[e][2 * h] *= fade, mixed[e][2 * h + 1] *= fade;'));
      this.unrolled('n', eighths, () =>
        writer.line('for (int i = 2 * h; i < 2 * h + 2; ++i) total[h] += s[n][i] = quick_exp(s[n][i] - shift);'),
      );
    });
  }

  private mix(eighths: number, values: TileReader): void {
    const { writer, run } = this;
    this.unrolled('n', eighths, () => {
      writer.line('const u32 p[4] = {to_tf32(s[n][0]), to_tf32(s[n][2]), to_tf32(s[n][1]), to_tf32(s[n][3])};');
      this.unrolled('e', this.width / (8 * run), (e) => {
        const first = weighted([e, variable('g', 0, 7)], [8 * run, run]);
        const [even, odd] = [0, 1].map((right) => values(`8 * n + 2 * t + ${right}`, first, run));
        for (let i = 0; i < run; i++)
          writer.line(`multiply_tiles(mixed[${run} * e + ${i}], p[0], p[1], p[2], p[3], ${even[i]}, ${odd[i]});`);
      });
    });
  }
}
