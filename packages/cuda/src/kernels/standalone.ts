// The primitives that are not a function of one position, and so fuse with nothing.

import { bytesPer, type Dim, type DType, dim, isFloat, type OpOf, type Value } from '@sinter/core';
import { accumulatorFor } from './accumulators.js';
import { ceilPowerOfTwo, indexTypeFor } from './fused.js';
import { computeType, fromStorage, toStorage } from './scalars.js';
import { type Kernel, THREADS, Writer } from './writer.js';

const SPARE_PASSES = 5;

interface Template {
  readonly buffers: readonly DType[];
  readonly operands?: readonly number[];
  readonly threads: Dim;
  /** The sizes that `body` uses, by name. It also has `thread`, and the type `Int`. */
  readonly sizes: Readonly<Record<string, Dim>>;
  readonly body: string;
}

export function instantiate({ buffers, operands, threads, sizes, body }: Template, extent: Dim): Kernel {
  const writer = new Writer(false, indexTypeFor([extent, threads]));
  writer.line(`typedef ${writer.indexType} Int;`);
  writer.line(`const Int thread = (Int)block * ${THREADS} + threadIdx.x;`);
  for (const [name, size] of Object.entries(sizes)) writer.line(`const Int ${name} = ${writer.argument(size)};`);
  writer.line(body.trim());
  return writer.finish(buffers, dim.ceilDiv(threads, THREADS), operands);
}

/** Each line is cut into pieces, one for each thread of a team, which first totals its piece and then scans it. */
export function scanKernel({ combiner, axis }: OpOf<'scan'>, value: Value): Kernel {
  const { dtype, dims, numel } = value;
  const { type, initial, combine } = accumulatorFor(combiner, dtype);
  const [length, stride] = [dims[axis], dim.product(dims.slice(axis + 1))];
  const team = dim.derive('scanTeam', (count) => Math.min(THREADS, ceilPowerOfTwo(count / 32)), [length], 1);
  const element = fromStorage('p0[start + i * stride]', dtype);
  const body = `
  __shared__ ${type} totals[${THREADS}];
  const Int line = thread / team, member = thread % team, start = line / stride * stride * length + line % stride;
  const Int first = member * piece, end = line < lines ? minimum<Int>(first + piece, length) : 0;
  ${type} total = ${initial};
  for (Int i = first; i < end; ++i) total = ${combine('total', element)};
  totals[threadIdx.x] = total;
  __syncthreads();
  total = ${initial};
  for (Int i = member; i > 0; --i) total = ${combine('total', 'totals[threadIdx.x - i]')};
  for (Int i = first; i < end; ++i) {
    total = ${combine('total', element)};
    p1[start + i * stride] = ${toStorage('total', dtype)};
  }`;
  const sizes = { length, stride, team, piece: dim.ceilDiv(length, team), lines: dim.product(dims.toSpliced(axis, 1)) };
  return instantiate({ buffers: [dtype, dtype], threads: dim.mul(sizes.lines, team), sizes, body }, numel);
}

/**
 * A merge sort, one launch for each doubling of the sorted runs. Each element finds its place by a binary search of the
 * neighbouring run. The order passes back and forth between the output and scratch of the same size.
 */
export function argsortKernels({ descending }: OpOf<'argsort'>, value: Value): Kernel[] {
  const [{ dtype, dims, numel }] = value.inputs;
  const length = dims[dims.length - 1];
  const [early, late] = descending ? ['key', 'otherKey'] : ['otherKey', 'key'];
  const body = `
  if (thread >= count) return;
  const Int place = thread % length, row = thread - place, run = place / width;
  const Int item = width == 1 ? place : p1[thread];
  const ${computeType(dtype)} key = ${fromStorage('p0[row + item]', dtype)};
  const Int sibling = minimum<Int>((run ^ 1) * width, length);
  Int low = sibling, high = minimum<Int>(sibling + width, length);
  while (low < high) {
    const Int middle = low + (high - low) / 2, other = width == 1 ? middle : p1[row + middle];
    const ${computeType(dtype)} otherKey = ${fromStorage('p0[row + other]', dtype)};
    const bool tie = key == otherKey || (key != key && otherKey != otherKey);
    if (tie ? other < item : ${early} < ${late} || ${late} != ${late}) low = middle + 1;
    else high = middle;
  }
  p2[row + (run & ~1) * width + place % width + (low - sibling)] = item;`;
  // A launch whose runs are as long as the rows only copies, so a symbolic length can have some to spare.
  const passes = Math.max(1, Math.ceil(Math.log2(dim.hint(length)))) + (dim.isSymbolic(length) ? SPARE_PASSES : 0);
  dim.atMost(length, 2 ** passes);
  return Array.from({ length: passes }, (_, pass) => {
    const operands = (passes - pass) % 2 === 1 ? [0, 2, 1] : [0, 1, 2];
    const sizes = { count: numel, length, width: 2 ** pass };
    return instantiate(
      { buffers: [dtype, 'int32', 'int32'], operands, threads: numel, sizes, body },
      dim.add(dim.mul(numel, 2), 2 ** passes),
    );
  });
}

/** Combines the updates into an output that already holds the base. */
export function scatterKernel({ combiner }: OpOf<'scatter'>, value: Value): Kernel {
  const { dtype, dims } = value;
  const [, indices, updates] = value.inputs;
  const { type, combine } = accumulatorFor(combiner, dtype);
  const word = `u${8 * bytesPer(dtype)}`;
  const add = isFloat(dtype) ? 'atomicAdd(target, update);' : `atomicAdd((${word}*)target, (${word})update);`;
  const swap = `union { ${type} value; ${word} bits; } seen, next;
  seen.value = *target;
  for (;;) {
    next.value = ${combine('seen.value', 'update')};
    const ${word} found = atomicCAS((${word}*)target, seen.bits, next.bits);
    if (found == seen.bits) break;
    seen.bits = found;
  }`;
  const body = `
  if (thread >= count) return;
  const i64 row = p0[thread / width];
  if (row < 0 || row >= rows) return;
  ${type}* const target = p2 + row * width + thread % width;
  const ${type} update = p1[thread];
  ${combiner === 'sum' ? add : swap}`;
  const sizes = { count: updates.numel, rows: dims[0], width: dim.product(dims.slice(1)) };
  const buffers = [indices.dtype, dtype, dtype];
  return instantiate({ buffers, operands: [1, 2, 3], threads: updates.numel, sizes, body }, value.numel);
}
