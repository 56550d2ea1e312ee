// The kernel of `reduceScores`: include/attention-gradient.cuh, with the loads, the terms and the stores of one step.

import {
  axesUpTo,
  bytesPer,
  dim,
  type Graph,
  nameOf,
  type OpOf,
  operandsOfReduceScores,
  type ReduceScoresOperands,
  stridesOf,
  termsOf,
  type Value,
} from '@sinter/core';
import {
  columnOfRun,
  emitterFor,
  MAX_SHARED_BYTES,
  paddedHeadDim,
  paddedWidth,
  pairOfKeys,
  rowsOf,
  runOf,
  WARPS,
  writePlace,
} from './attention-tiles.js';
import type { Emitter } from './emitter.js';
import { counter, type Index, weighted } from './indices.js';
import { ELEMENTS, emitUnrounded, writeLoader } from './tile-loads.js';
import type { Kernel } from './writer.js';

/** The registers that a thread may spend on products and sums. */
const MAX_HELD = 144;

/** A warp's fragments of 16 rows, and the columns of a tile. The best come first. */
const TILINGS = [
  [2, 64],
  [2, 32],
  [1, 64],
  [1, 32],
  [1, 16],
] as const;

/** The head dimensions of the two pairs of operands and of the result. Those that the step lacks are 0. */
function headDimensionsOf({ products, matrices }: ReduceScoresOperands): number[] {
  return [products[0].inputs[0], products[1]?.inputs[0], matrices].map((x) => (x ? dim.pin(x.dims[2]) : 0));
}

function tilingFor(value: Value, operands: ReduceScoresOperands): { stacked: number; columns: number; bytes: number } {
  const { precision } = value.op as OpOf<'reduceScores'>;
  const [first, second, given] = headDimensionsOf(operands);
  const [headDim, width] = [
    paddedHeadDim(first, precision) + paddedHeadDim(second, precision),
    paddedWidth(given || 8, precision),
  ];
  const all = TILINGS.map(([stacked, columns]) => ({
    stacked,
    columns,
    bytes: bytesPer(ELEMENTS[precision].dtype) * (rowsOf(stacked) * headDim + columns * (headDim + width)),
  }));
  const fits = ({ stacked, columns, bytes }: (typeof all)[number]): boolean =>
    bytes <= MAX_SHARED_BYTES && (stacked * (operands.products.length * columns + given)) / 2 <= MAX_HELD;
  return all.find(fits) ?? all[all.length - 1];
}

function writeKeysOf(emitter: Emitter, { terms, firstKey, lastKey }: ReduceScoresOperands, batch: Index): void {
  const { writer } = emitter;
  const [, queries, keys] = terms.dims;
  writer.block('const auto keys_of = [&](Int query) INLINED', () => {
    const [first, last] = [firstKey, lastKey].map(
      (bound) => bound && emitter.emit(bound, [weighted([batch, counter('query', queries)], [queries, 1])]),
    );
    const count = writer.ownSize(keys);
    const end = last ? `minimum<Int>(${last}, ${count} - 1) + 1` : count;
    writer.line(`return Reduction::Span{${first ? `maximum<Int>(${first}, 0)` : 0}, ${end}};`);
  });
  writer.line(';');
}

function writeTerm(emitter: Emitter, value: Value, { terms, products }: ReduceScoresOperands, batch: Index): void {
  const { writer } = emitter;
  const { form, precision } = value.op as OpOf<'reduceScores'>;
  const [, queries, keys] = terms.dims;
  const isTransposed = form === 'transposedMatmul';
  const powers = termsOf(value).filter(({ op, dtype }) => nameOf(op) === 'exp' && dtype === 'float32');
  writer.block('const auto term = [&](float* first, float* second, Int row, Int key) INLINED', () => {
    const row = counter('row', isTransposed ? keys : queries);
    const positions = pairOfKeys(emitter, isTransposed ? queries : keys).map((column) =>
      weighted(isTransposed ? [batch, column, row] : [batch, row, column], stridesOf(terms.dims)),
    );
    for (const [at, product] of products.entries()) {
      const names = [1, 0].map((i) => writer.variable('const float', `${at === 0 ? 'first' : 'second'}[${i}]`));
      emitter.bind(product, positions.toReversed(), names);
    }
    // As in the forward pass, since Tensor Cores round away far more than expf adds.
    for (const power of powers) {
      const names = emitter.emit(power.inputs[0], positions).map((x) => emitter.result(`quick_exp(${x})`, 'float32'));
      emitter.bind(power, positions, names);
    }
    const packed = form === 'statistics' ? 'float32' : ELEMENTS[precision].dtype;
    for (const [i, name] of emitUnrounded(emitter, terms, positions, packed).entries())
      writer.line(`first[${i}] = ${name};`);
  });
  writer.line(';');
}

function writeStores(emitter: Emitter, value: Value, batch: Index): void {
  const { writer } = emitter;
  const { form, precision } = value.op as OpOf<'reduceScores'>;
  const store = (column: readonly Index[], sums: readonly string[]): void => {
    const first = weighted([batch, counter('row', value.dims[1]), ...column], stridesOf(value.dims));
    const results = sums.map((sum) => emitter.result(sum, value.dtype));
    emitter.store(`p${emitter.parameters.length}`, value, [first], results);
  };
  const run = runOf(precision);
  if (form === 'statistics') {
    writer.block('reduction.each_row([&](Int row, float top, float total) INLINED', () => store([], ['top', 'total']));
  } else {
    const sums = axesUpTo(run).map((i) => `sums[${i}]`);
    writer.block(`reduction.each_run([&](float (&sums)[${run}], Int row, Int column, float, float) INLINED`, () =>
      store([columnOfRun(emitter, dim.pin(value.dims[2]), run)], sums),
    );
  }
  writer.line(');');
}

/** One kernel for a step whose output is a `reduceScores`. */
export function reduceScoresKernel(graph: Graph, specialised: boolean): Kernel {
  const [value] = graph.outputs;
  const { form, precision } = value.op as OpOf<'reduceScores'>;
  const operands = operandsOfReduceScores(value);
  const { terms, products, matrices, firstKey, lastKey } = operands;
  const isTransposed = form === 'transposedMatmul';
  const [[batches, rows], columns] = [value.dims, terms.dims[isTransposed ? 1 : 2]];
  const { stacked, columns: tile, bytes } = tilingFor(value, operands);
  const emitter = emitterFor(graph, specialised);
  const { writer } = emitter;
  writer.include('attention-gradient');
  writer.threads = 32 * WARPS;
  const segments = { length: rows, count: batches, tiles: dim.ceilDiv(rows, rowsOf(stacked)) };
  const blocks = writePlace(writer, [batches, rows, columns], segments, { stacked, splits: 1, rising: isTransposed });
  const sizes = [WARPS, stacked, tile, ...headDimensionsOf(operands), isTransposed];
  writer.line(`typedef ScoreReduction<${ELEMENTS[precision].type}, Int, ${sizes}> Reduction;
  Reduction reduction(${writer.shared(bytes)}, firstRow, endRow, keys);`);

  const batch = counter('batch', batches);
  const pairs = products.map(({ inputs }) => (isTransposed ? inputs.toReversed() : inputs));
  const loaders = [...pairs[0], pairs[1]?.[0], pairs[1]?.[1], matrices].map((source, i) => {
    if (source) writeLoader(emitter, `loader${i}`, source, batch, precision);
    return source ? `loader${i}` : 'nullptr';
  });
  writeKeysOf(emitter, operands, batch);
  writeTerm(emitter, value, operands, batch);
  writer.line(`reduction.reduce<${Boolean(firstKey ?? lastKey)}>(${loaders.join(', ')}, keys_of, term);`);
  writeStores(emitter, value, batch);
  const buffers = [...graph.parameters, value].map(({ dtype }) => dtype);
  return { ...writer.finish(buffers, blocks), reversible: false };
}
