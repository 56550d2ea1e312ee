// Seeded chains of contractions, biases, scales, masks and residuals, on numbers at the ends of each type's range.

import * as s from '@sinter/core';
import { seeded } from './case.js';
import * as bounds from './error-bounds.js';

/** Each precision, and a float16 model as ONNX Runtime's provider lowers one. */
export const MODES = [...s.PRECISIONS, 'float16 model'] as const;
export type Mode = (typeof MODES)[number];

export interface ExtremeGraph {
  readonly graph: s.Graph;
  readonly data: readonly s.HostArray[];
  /** For each element of the one output. */
  readonly expected: readonly bounds.Bounded[];
}

interface Tracked {
  readonly value: s.Value;
  readonly matrix: bounds.Matrix;
  /** It comes from a contraction by way of constants alone, one of which scaled it. */
  readonly branch?: 'plain' | 'scaled';
}

const [ROWS, CHANNELS] = [4, 8];
const LOWEST = -3.4028234663852886e38;
const SIZES = [1e-6, 1e-3, 30, 300, 1e3, 3e4, 1e5];
const SPECIALS = [LOWEST, -Infinity, Infinity, 0, -1e9, -65504, -1e4, 1e-6, 1e5, 2e5, 2 ** 24 - 1];

class Builder {
  readonly parameters: s.Value[] = [];
  readonly data: s.HostArray[] = [];
  readonly format: bounds.Format;
  readonly dtype: s.DType;
  readonly next: () => number;
  private readonly widener = new s.Widener();

  constructor(seed: number, mode: Mode) {
    this.next = seeded(seed);
    this.format = bounds.FORMATS[mode === 'float16 model' ? 'fp16' : mode];
    this.dtype = mode === 'float16 model' ? 'float16' : 'float32';
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[Math.floor(this.next() * items.length)];
  }

  /** One node of a model. */
  node(operands: readonly s.Value[], result: s.Value): s.Value {
    return this.widener.apply(operands, [result])[0];
  }

  /** A parameter of `rows` rows, whose numbers are extreme with the given chance. */
  leaf(rows: number, columns: number, role: s.Role, chance: number): Tracked {
    const [size, special] = [this.pick(SIZES), this.pick(SPECIALS)];
    const ordinary = (): number => 2 * this.next() - 1;
    const extreme = this.pick([
      () => size * ordinary(),
      () => size,
      () => special,
      () => (this.next() < 0.25 ? special : ordinary()),
      () => Math.round(5000 * ordinary()),
    ]);
    const data = s.encode(
      Array.from({ length: rows * columns }, this.next() < chance ? extreme : ordinary),
      this.dtype,
    );
    const numbers = Array.from(s.decode(data, this.dtype) as ArrayLike<number>, bounds.exactly);
    const value = s.parameter({ shape: [rows, columns], dtype: this.dtype }, role);
    this.parameters.push(value);
    this.data.push(data);
    return { value, matrix: s.axesUpTo(rows).map((row) => numbers.slice(row * columns, (row + 1) * columns)) };
  }

  /** A matmul or a convolution. One of few terms is promised in float32. */
  contraction(x: Tracked, terms = this.next() < 0.15 ? this.pick([1, 2]) : CHANNELS): Tracked {
    const weights = this.leaf(CHANNELS, terms, this.next() < 0.85 ? 'weight' : 'input', 0.15);
    const left = s.narrow(x.value, 1, 0, terms);
    const result =
      this.next() < 0.75
        ? s.matmul(left, weights.value, { transposeB: true })
        : s.conv(s.reshape(left, [1, ROWS, terms]), s.reshape(weights.value, [CHANNELS, 1, terms]));
    const rows = x.matrix.map((row) => row.slice(0, terms));
    const columns = weights.matrix.map((column) => column.map(({ exact }) => exact));
    return {
      value: this.node([x.value, weights.value], s.reshape(result, [ROWS, CHANNELS])),
      matrix: bounds.contracted(rows, columns, terms < CHANNELS ? bounds.FORMATS.fp32 : this.format),
      branch: 'plain',
    };
  }

  combine(name: bounds.Arithmetic, a: Tracked, b: Tracked, terms: bounds.Format): Tracked {
    const other = (row: number): readonly bounds.Bounded[] => b.matrix[row % b.matrix.length];
    return {
      value: this.node([a.value, b.value], s.elementwise(name, [a.value, b.value])),
      matrix: a.matrix.map((row, i) => row.map((x, j) => bounds.combined(name, x, other(i)[j], terms))),
    };
  }

  /** A bias, a scale, a mask or a float32 residual. Only a constant for each channel may be rounded. */
  withOperand(x: Tracked): Tracked {
    const name = this.pick(['add', 'add', 'add', 'sub', 'mul', 'mul', 'div'] as const);
    const [rows, role] = this.pick([
      [1, 'weight'],
      [1, 'weight'],
      [1, 'weight'],
      [1, 'input'],
      [ROWS, 'input'],
      [ROWS, 'weight'],
    ] as const);
    const terms = rows === 1 && role === 'weight' ? this.format : bounds.FORMATS.fp32;
    const branch = role === 'input' ? undefined : x.branch && (name === 'mul' || name === 'div') ? 'scaled' : x.branch;
    return { ...this.combine(name, x, this.leaf(rows, CHANNELS, role, 0.5), terms), branch };
  }

  withResidual(x: Tracked, residual: Tracked): Tracked {
    const [a, b] = [x, residual].map((term) => (term.branch === 'scaled' ? this.rounded(term) : term));
    return this.combine('add', a, b, this.format);
  }

  clamp(x: Tracked): Tracked {
    const ceiling = this.pick([Infinity, Infinity, 6]);
    return {
      value: this.node([x.value], (ceiling === 6 ? s.relu6 : s.relu)(x.value)),
      matrix: x.matrix.map((row) => row.map((element) => bounds.clamped(element, ceiling))),
    };
  }

  rounded(x: Tracked): Tracked {
    return { ...x, matrix: x.matrix.map((row) => row.map((element) => bounds.rounded(element, this.format))) };
  }

  /** A contraction and what follows it. */
  layer(x: Tracked): Tracked {
    let y = this.contraction(x);
    for (let count = this.pick([0, 1, 1, 2, 3]); count > 0; count--) y = this.withOperand(y);
    return y;
  }

  block(x: Tracked): Tracked {
    let y = this.layer(x);
    const shortcut = this.pick([undefined, undefined, () => x, () => this.layer(x)]);
    if (shortcut) y = this.withResidual(y, shortcut());
    return this.next() < 0.5 ? this.clamp(y) : y;
  }
}

export function extremeGraph(seed: number, mode: Mode): ExtremeGraph {
  const builder = new Builder(seed, mode);
  let y = builder.leaf(ROWS, CHANNELS, 'input', 0.3);
  for (let count = builder.pick([1, 1, 2, 2, 3]); count > 0; count--) y = builder.block(y);
  if (builder.dtype === 'float16') {
    y = builder.next() < 0.5 ? builder.rounded(y) : { ...y, value: builder.node([y.value], s.widen(y.value)) };
  }
  const { parameters, data } = builder;
  return { graph: { parameters, outputs: [y.value] }, data, expected: y.matrix.flat() };
}
