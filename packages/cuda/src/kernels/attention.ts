// Attention in one kernel, after FlashAttention (Dao and others, 2022). A warp takes 16 queries through all the keys, a
// tile at a time, with a running softmax. Both products use TF32 Tensor Core instructions, which hold 16-bit floats
// exactly. The emitter supplies the queries, keys and values through any views, and whatever is done to the scores.
//
// In a warp, thread 4g + t holds rows g and g + 8, and columns 2t and 2t + 1 of every eight. A sum does not depend on
// the order of its terms, so the inner axes are permuted to suit: a thread loads four neighbouring elements of depth at
// once, and the first product's results are the second one's operands just where they lie.

import { type Graph, type OpOf, scoresPathOf, type Value } from '@sinter/core';
import { Emitter } from './emitter.js';
import { extentOf, indexTypeFor } from './fused.js';
import { type Index, shifted, variable, weighted } from './indices.js';
import { type Kernel, THREADS, Writer } from './writer.js';

const ROWS_IN_BLOCK = (THREADS / 32) * 16;

class AttentionWriter {
  readonly isSmall: boolean;
  private readonly writer: Writer;
  private readonly scores: Value;
  private readonly depth: number;
  private readonly width: number;
  /** Keys in a tile, whose keys and values must fit in 48 KB of shared memory. */
  private readonly tile: number;
  private readonly batch: Index;
  private readonly rows: readonly Index[];
  private readonly t = variable('t', 0, 3);

  constructor(
    private readonly emitter: Emitter,
    private readonly attend: Value,
  ) {
    const { writer, indices } = emitter;
    this.writer = writer;
    this.scores = scoresPathOf(attend).at(-1) as Value;
    const [batches, queries, keys] = this.scores.shape;
    this.depth = this.scores.inputs[0].shape[2];
    this.width = attend.shape[3];
    this.isSmall = this.depth + this.width <= 128;
    this.tile = this.isSmall ? 64 : 32;
    const own = (size: number): string => (writer.specialised ? writer.size(size) : writer.argument(size));
    writer.line(`typedef ${writer.indexType} Int;
  const Int queries = ${own(queries)}, keys = ${own(keys)}, blocks = ${own(Math.ceil(queries / ROWS_IN_BLOCK))};
  const Int t = threadIdx.x % 4, g = threadIdx.x % 32 / 4;
  const Int row = block % blocks * ${ROWS_IN_BLOCK} + threadIdx.x / 32 * 16 + g;`);
    this.batch = indices.declare('block / blocks', 0, batches - 1);
    // A row beyond the last repeats it, because every thread must take part in the products.
    this.rows = [0, 8].map((down) => indices.declare(`minimum<Int>(row + ${down}, queries - 1)`, 0, queries - 1));
  }

  write(pointer: string): void {
    const { writer, depth, width, tile } = this;
    // The rows' padding spreads each load over all banks.
    writer.line(`__shared__ Pack<u32, 4> keyTile[${tile}][${depth / 4 + (depth % 32 === 0 ? 4 : 0)}];
  __shared__ Pack<u32, 4> valueTile[${tile}][${width / 4 + 1}];
  u32 q[2][${depth / 4}];
  float mixed[${width / 8}][4] = {}, top[2] = {-INFINITE, -INFINITE}, total[2] = {};`);
    this.loadQueries();
    writer.block(`for (Int start = 0; start < keys; start += ${tile})`, () => {
      writer.line('__syncthreads();');
      this.loadTile('keyTile', this.scores.inputs[1]);
      this.loadTile('valueTile', this.attend.inputs[1]);
      writer.line(`__syncthreads();
    float s[${tile / 8}][4] = {};`);
      this.multiplyByKeys();
      this.unrolled('n', tile / 8, () => this.score());
      this.mix();
    });
    this.store(pointer);
  }

  private unrolled(name: string, count: number, body: (index: Index) => void): void {
    this.writer.line('#pragma unroll');
    this.writer.block(`for (Int ${name} = 0; ${name} < ${count}; ++${name})`, () => body(variable(name, 0, count - 1)));
  }

  /** Four neighbouring elements of a row of `matrices`, as TF32. */
  private four(matrices: Value, row: Index, quarter: Index): string[] {
    const [, rows, columns] = matrices.shape;
    const first = weighted([this.batch, row, quarter], [rows * columns, columns, 4]);
    const positions = [0, 1, 2, 3].map((lane) => shifted(first, lane));
    return this.emitter.emit(matrices, positions).map((element) => `to_tf32(${element})`);
  }

  private keyAt(expression: string): Index {
    return this.emitter.indices.declare(`minimum<Int>(${expression}, keys - 1)`, 0, this.scores.shape[2] - 1);
  }

  private loadQueries(): void {
    this.unrolled('d', this.depth / 16, (d) => {
      for (const [half, row] of this.rows.entries()) {
        const elements = this.four(this.scores.inputs[0], row, weighted([d, this.t], [4, 1]));
        for (const [lane, element] of elements.entries()) this.writer.line(`q[${half}][4 * d + ${lane}] = ${element};`);
      }
    });
  }

  private loadTile(name: string, matrices: Value): void {
    const { writer } = this;
    const quarters = matrices.shape[2] / 4;
    this.unrolled('turn', Math.ceil((this.tile * quarters) / THREADS), () => {
      writer.line(
        `const Int item = turn * ${THREADS} + threadIdx.x, key = item / ${quarters}, quarter = item % ${quarters};`,
      );
      writer.block((this.tile * quarters) % THREADS === 0 ? '' : `if (key < ${this.tile})`, () => {
        const elements = this.four(matrices, this.keyAt('start + key'), variable('quarter', 0, quarters - 1));
        writer.line(`${name}[key][quarter] = start + key < keys ? Pack<u32, 4>{{${elements}}} : Pack<u32, 4>{};`);
      });
    });
  }

  /** Neighbouring products add to different sums, so that none waits for the one before. */
  private multiplyByKeys(): void {
    const eighths = this.tile / 8;
    this.unrolled('d', this.depth / 16, () => {
      this.writer.line(`Pack<u32, 4> k[${eighths}];`);
      this.unrolled('n', eighths, () => this.writer.line('k[n] = keyTile[8 * n + g][4 * d + t];'));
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
    const [, queries, keys] = this.scores.shape;
    const columns = [0, 1].map((right) => `start + 8 * n + 2 * t + ${right}`);
    const positions = this.rows.flatMap((row) =>
      columns.map((column) => weighted([this.batch, row, this.keyAt(column)], [queries * keys, keys, 1])),
    );
    // Clamped positions may coincide, but only where the result is not used.
    const products = positions.map((_, i) => emitter.result(`s[n][${i}]`, this.scores.dtype));
    emitter.bind(this.scores, positions.toReversed(), products.toReversed());
    for (const [i, score] of emitter.emit(this.attend.inputs[0], positions).entries()) {
      writer.line(`s[n][${i}] = ${columns[i % 2]} < keys ? ${score} : -INFINITE;`);
    }
  }

  /** Takes the tile into the running softmax, and adds its share of the values. */
  private mix(): void {
    const { writer, tile, width } = this;
    this.unrolled('h', 2, () => {
      writer.line('float highest = top[h];');
      this.unrolled('n', tile / 8, () => writer.line('highest = fmaxf(highest, fmaxf(s[n][2 * h], s[n][2 * h + 1]));'));
      writer.line(`highest = fmaxf(highest, exchange(highest, 1));
      highest = fmaxf(highest, exchange(highest, 2));
      // While every score is −∞, subtracting the highest would give NaN.
      const float shift = highest == -INFINITE ? 0 : highest, fade = __expf(top[h] - shift);
      top[h] = highest;
      total[h] *= fade;`);
      this.unrolled('e', width / 8, () => writer.line('mixed[e][2 * h] *= fade, mixed[e][2 * h + 1] *= fade;'));
      this.unrolled('n', tile / 8, () =>
        writer.line('for (int i = 2 * h; i < 2 * h + 2; ++i) total[h] += s[n][i] = __expf(s[n][i] - shift);'),
      );
    });
    this.unrolled('n', tile / 8, () => {
      writer.line(`const u32 p[4] = {to_tf32(s[n][0]), to_tf32(s[n][2]), to_tf32(s[n][1]), to_tf32(s[n][3])};
      const u32 *const even = (const u32*)valueTile[8 * n + 2 * t] + g;
      const u32 *const odd = (const u32*)valueTile[8 * n + 2 * t + 1] + g;`);
      this.unrolled('e', width / 8, () =>
        writer.line('multiply_tiles(mixed[e], p[0], p[1], p[2], p[3], even[8 * e], odd[8 * e]);'),
      );
    });
  }

  private store(pointer: string): void {
    const { writer, emitter, attend, width } = this;
    const [, queries, heads] = attend.shape;
    const [sample, head] = emitter.indices.divide(this.batch, heads);
    writer.line('for (int h = 0; h < 2; ++h) total[h] += exchange(total[h], 1), total[h] += exchange(total[h], 2);');
    for (const [h, row] of this.rows.entries()) {
      const zero = { none: 'false', empty: `total[${h}] == 0`, nan: `!(total[${h}] > 0)` }[
        (attend.op as OpOf<'attend'>).zeroRows
      ];
      writer.block(`if (row + ${8 * h} < queries)`, () => {
        const scale = writer.variable('const float', `1 / total[${h}]`);
        this.unrolled('e', width / 8, (e) => {
          const first = weighted([sample, row, head, e, this.t], [queries * heads * width, heads * width, width, 8, 2]);
          const pair = [0, 1].map((i) =>
            emitter.result(`${zero} ? 0 : mixed[e][${2 * h + i}] * ${scale}`, attend.dtype),
          );
          emitter.store(pointer, attend, [first], pair);
        });
      });
    }
  }
}

/** One kernel for a step whose output is an `attend`. Its buffers are the parameters, then that. */
export function attentionKernel(graph: Graph, specialised: boolean): Kernel {
  const { parameters, outputs } = graph;
  const [attend] = outputs;
  const writer = new Writer(specialised, indexTypeFor(extentOf(graph)));
  const attention = new AttentionWriter(new Emitter(writer, parameters), attend);
  attention.write(`p${parameters.length}`);
  // With few enough registers for two blocks, one computes while the other waits for its tile.
  if (attention.isSmall) writer.residentBlocks = 2;
  const [batches, queries] = attend.inputs[0].shape;
  const dtypes = [...parameters, attend].map(({ dtype }) => dtype);
  return writer.finish(dtypes, batches * Math.ceil(queries / ROWS_IN_BLOCK));
}
