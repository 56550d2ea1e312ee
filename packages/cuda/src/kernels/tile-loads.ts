// Fills a tile in shared memory from any fusable value, for a `Loader` of mma.cuh. Where a value's chunks lie
// whole in memory they are copied asynchronously, and any work on their elements is done when they have arrived.

import { axesUpTo, bytesPer, type DType, dim, isFloat, type OpOf, stridesOf, type Value } from '@sinter/core';
import { Emitter } from './emitter.js';
import { type Bound, counter, type Index, isMultiple, keyOfIndex, shifted, weighted } from './indices.js';
import { storageType } from './scalars.js';
import { viewPositions } from './views.js';
import { Writer } from './writer.js';

export type TensorCorePrecision = OpOf<'attend'>['precision'];

/** The element types of mma.cuh, and the dtypes that hold them. */
export const ELEMENTS: Readonly<Record<TensorCorePrecision, { type: string; dtype: DType }>> = {
  tf32: { type: 'Tf32', dtype: 'float32' },
  fp16: { type: 'Half', dtype: 'float16' },
  bf16: { type: 'Bfloat', dtype: 'bfloat16' },
};

/** The type in which Tensor Cores would multiply a contraction of floats, if they may. */
export function precisionOf({ op, inputs: [{ dtype }] }: Value): TensorCorePrecision | undefined {
  if (dtype === 'float32') return 'math' in op && op.math === 'tf32' ? 'tf32' : undefined;
  return dtype === 'float16' ? 'fp16' : dtype === 'bfloat16' ? 'bf16' : undefined;
}

type View = OpOf<'reshape' | 'broadcast' | 'transpose' | 'slice'>;
const isView = (op: Value['op']): op is View => ['reshape', 'broadcast', 'transpose', 'slice'].includes(op.kind);

const onlyMoves = ({ op, inputs }: Value): boolean =>
  op.kind === 'parameter' || ((isView(op) || op.kind === 'concat') && inputs.every(onlyMoves));

/** The values from `value` back to one that only moves elements of buffers. It is empty if there is none. */
function chainOf(value: Value): Value[] {
  if (onlyMoves(value)) return [value];
  const { op, inputs, numel } = value;
  const isPointwise = op.kind === 'cast' || op.kind === 'elementwise';
  const next = isView(op) ? inputs[0] : inputs.find((x) => isPointwise && x.numel === numel && isFloat(x.dtype));
  const rest = next ? chainOf(next) : [];
  return rest.length > 0 ? [value, ...rest] : [];
}

/** The positions in the chain's last value from which those in its first come. */
const positionsBehind = (emitter: Emitter, chain: readonly Value[], positions: readonly Index[]): readonly Index[] =>
  chain
    .slice(0, -1)
    .reduce((at, value) => (isView(value.op) ? viewPositions(emitter, value.op, value, at) : at), positions);

/** Writes the copy of a chunk of a value that only moves elements. It gives false if the chunk is not whole. */
function writeCopy(emitter: Emitter, value: Value, positions: readonly Index[]): boolean {
  const { op, inputs, dims } = value;
  if (isView(op)) return writeCopy(emitter, inputs[0], viewPositions(emitter, op, value, positions));
  const [first] = positions;
  if (op.kind !== 'concat') {
    emitter.writer.line(`copy_async(chunk, ${emitter.address(value, first)}, inside);`);
    const isRun = positions.every((position, lane) => keyOfIndex(position) === keyOfIndex(shifted(first, lane)));
    return isRun && isMultiple(first, positions.length);
  }
  const widthOf = (part: Value) => dim.product(part.dims.slice(op.axis));
  const rows = dim.product(dims.slice(0, op.axis));
  const places = positions.map((position) => emitter.indices.coordinates(position, [rows, widthOf(value)]));
  let isWhole = true;
  for (const [i, part] of inputs.entries()) {
    const [back, width] = [dim.sub(0, dim.sum(inputs.slice(0, i).map(widthOf))), widthOf(part)];
    const bounds = places.map(([, column]): Bound[] => [[shifted(column, back), 0, dim.sub(width, 1)]]);
    emitter.guard(bounds, (lanes, columns) => {
      const inner = columns.map(([column], at) => weighted([places[lanes[at]][0], column], [width, 1]));
      isWhole &&= lanes.length === positions.length && writeCopy(emitter, part, inner);
    });
  }
  return isWhole;
}

/** Elements that are to be packed as `dtype`. Packing rounds two at a time, so a last cast to that is left out. */
export function emitUnrounded(emitter: Emitter, value: Value, positions: readonly Index[], dtype: DType): string[] {
  const chain = [value];
  let last = value;
  for (; isView(last.op); last = last.inputs[0]) chain.push(last.inputs[0]);
  const rounds = last.op.kind === 'cast' && last.dtype === dtype && last.inputs[0].dtype === 'float32';
  return rounds
    ? emitter.emit(last.inputs[0], positionsBehind(emitter, chain, positions))
    : emitter.emit(value, positions);
}

/** Declares the `Loader` called `name`, for matrix `batch` of `matrices`. */
export function writeLoader(
  emitter: Emitter,
  name: string,
  matrices: Value,
  batch: Index,
  precision: TensorCorePrecision,
): void {
  const { writer } = emitter;
  const { type, dtype } = ELEMENTS[precision];
  const lanes = axesUpTo(16 / bytesPer(dtype));
  const at = [batch, counter('row', matrices.dims[1]), counter('column', dim.pin(matrices.dims[2]) / lanes.length)];
  const first = weighted(at, stridesOf(matrices.dims).with(2, lanes.length));
  const positions = lanes.map((lane) => shifted(first, lane));
  const chain = chainOf(matrices);
  const source = chain.at(-1);
  const copyWith = (chosen: Emitter): boolean =>
    source !== undefined &&
    bytesPer(source.dtype) === bytesPer(dtype) &&
    writeCopy(chosen, source, positionsBehind(chosen, chain, positions));
  const isCopied = copyWith(new Emitter(new Writer(true, writer.indexType), emitter.parameters));
  const keepsBits = ({ op, dtype: own }: Value): boolean =>
    op.kind !== 'elementwise' && (own === dtype || own === 'float32');
  const isReady = precision !== 'tf32' && chain.every(keepsBits);

  const compute = (): void => {
    const names = emitUnrounded(emitter, matrices, positions, dtype);
    const inWord = lanes.length / 4;
    const words = axesUpTo(4).map((i) => `pack(${type}(), ${names.slice(i * inWord, (i + 1) * inWord)})`);
    // A branch here would keep a thread's loads from overlapping.
    writer.line(`*chunk = {{${words.map((word) => `${word} & opaque(-(i32)inside)`).join(', ')}}};`);
  };
  const header = '[&](Chunk* chunk, Int row, Int column, bool inside) INLINED';
  writer.block(`const auto ${name} = loader(${header}`, () => (isCopied ? copyWith(emitter) : compute()));
  writer.block(`, ${header}`, () => {
    if (!source || !isCopied || isReady) return;
    const pack = `Pack<${storageType(source.dtype)}, ${lanes.length}>`;
    const arrived = writer.variable(`const ${pack}`, `*(const ${pack}*)chunk`);
    const names = lanes.map((lane) => emitter.unpack(`${arrived}.at[${lane}]`, source.dtype));
    emitter.bind(source, positionsBehind(emitter, chain, positions), names);
    compute();
  });
  writer.line(');');
}
