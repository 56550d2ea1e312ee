import {
  type ContractionOp,
  decode,
  encode,
  epilogueOf,
  float8Of,
  fromFloat8Bits,
  type HostArray,
  type OpOf,
  sizeOf,
  spatialOf,
  type Value,
} from '@sinter/core';
import { gemm, transposed } from './gemm.js';
import { tapPositions } from './windows.js';

/** Output positions that are multiplied at a time. */
const TILE = 32;

function matmul(op: OpOf<'matmul'>, value: Value, a: Float64Array, b: Float64Array, result: Float64Array): void {
  const [batch, rows, columns] = value.shape;
  const depth = value.inputs[0].shape[op.transposeA ? 1 : 2];
  const matrix = (data: Float64Array, size: number, index: number): Float64Array =>
    data.subarray((index * size) % data.length);
  for (let index = 0; index < batch; index++) {
    const [left, right] = [matrix(a, rows * depth, index), matrix(b, depth * columns, index)];
    gemm(
      op.transposeA ? transposed(left, depth, rows) : left,
      op.transposeB ? right : transposed(right, depth, columns),
      matrix(result, rows * columns, index),
      rows,
      columns,
      depth,
    );
  }
}

/** All three convolutions, as matmuls of the im2col matrix, filters and outputs, a group and a tile at a time. */
function convolve(
  op: Exclude<ContractionOp, { kind: 'matmul' }>,
  value: Value,
  data: readonly Float64Array[],
  result: Float64Array,
): void {
  const roles = { conv: [0, 1, 2], convData: [2, 1, 0], convFilter: [0, 2, 1] }[op.kind];
  const [x, w, y] = roles.map((i) => [data[0], data[1], result][i]);
  const [xShape, wShape, yShape] = roles.map((i) => [value.inputs[0], value.inputs[1], value][i].shape);
  const positions = tapPositions(spatialOf(xShape), spatialOf(yShape), spatialOf(wShape), op);
  const [pixels, places, taps] = [xShape, yShape, wShape].map((shape) => sizeOf(spatialOf(shape)));
  const [filters, channels] = [wShape[0] / op.groups, wShape[wShape.length - 1]];
  const depth = taps * channels;
  const im2col = new Float64Array(TILE * depth);
  const outputs = new Float64Array(TILE * filters);

  for (let group = 0; group < op.groups; group++) {
    const weights = w.subarray(group * filters * depth);
    const flipped = op.kind === 'convData' ? transposed(weights, filters, depth) : weights;
    for (let first = 0; first < yShape[0] * places; first += TILE) {
      const rows = Math.min(TILE, yShape[0] * places - first);
      const moveWindows = (toImage: boolean): void => {
        for (let row = 0, at = 0; row < rows; row++) {
          const [sample, place] = [Math.floor((first + row) / places), (first + row) % places];
          for (let tap = 0; tap < taps; tap++, at += channels) {
            const position = positions[place * taps + tap];
            if (position < 0) continue;
            const pixel = ((sample * pixels + position) * op.groups + group) * channels;
            if (toImage) for (let i = 0; i < channels; i++) x[pixel + i] += im2col[at + i];
            else for (let i = 0; i < channels; i++) im2col[at + i] = x[pixel + i];
          }
        }
      };
      const moveOutputs = (toImage: boolean): void => {
        for (let row = 0; row < rows; row++) {
          const start = ((first + row) * op.groups + group) * filters;
          if (toImage) for (let i = 0; i < filters; i++) y[start + i] = outputs[row * filters + i];
          else for (let i = 0; i < filters; i++) outputs[row * filters + i] = y[start + i];
        }
      };

      im2col.fill((op.kind === 'conv' && op.fill) || 0);
      if (op.kind === 'conv') {
        moveWindows(false);
        gemm(im2col, weights, outputs.fill(0), rows, filters, depth);
        moveOutputs(true);
      } else if (op.kind === 'convData') {
        moveOutputs(false);
        gemm(outputs, flipped, im2col, rows, depth, filters);
        moveWindows(true);
      } else {
        moveWindows(false);
        moveOutputs(false);
        gemm(transposed(outputs, rows, filters), transposed(im2col, rows, depth), weights, filters, depth, rows);
      }
    }
  }
}

/** A contraction of floats or of bytes with its epilogue, computed in float64 and rounded once. */
export function contraction(op: ContractionOp, value: Value, inputs: readonly HostArray[]): HostArray {
  const data = inputs.map((array, i) => new Float64Array(decode(array, value.inputs[i].dtype) as ArrayLike<number>));
  for (const [i, format] of float8Of(value)?.entries() ?? [])
    data[i] = data[i].map((bits) => fromFloat8Bits(bits, format));
  const result = new Float64Array(value.size);
  if (op.kind === 'matmul') matmul(op, value, data[0], data[1], result);
  else convolve(op, value, data, result);

  for (const term of data.slice(2)) for (let i = 0; i < result.length; i++) result[i] += term[i % term.length];
  const { clamp } = epilogueOf(op);
  const ceiling = clamp === 'relu6' ? 6 : Infinity;
  if (clamp !== 'none') for (let i = 0; i < result.length; i++) result[i] = Math.min(Math.max(result[i], 0), ceiling);
  if (value.dtype === 'int32') return new Int32Array(result);
  return value.dtype === 'float32' ? new Float32Array(result) : encode(result, value.dtype);
}
