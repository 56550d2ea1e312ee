import * as core from '@sinter/core';
import {
  checkOptions,
  type DType,
  dtypeOfArray,
  type HostArray,
  invalid,
  kindOf,
  type Scalar,
  show,
} from '@sinter/core';
import { checkCount, checkDtype, checkFloat, checkList, checkNumber, checkScalar, isScalar } from '../arguments.js';
import { currentRuntime } from '../device.js';
import { record, recordOn } from '../record.js';
import { Tensor, type TensorData } from '../tensor.js';

/** What `tensor` reads: a single element, a typed array, or arrays of either that are nested evenly. */
export type TensorSource = number | bigint | boolean | TensorData | Uint8ClampedArray | readonly TensorSource[];

/** How `tensor` reads its data. */
export interface TensorOptions {
  /** A shape with as many elements as the data has. By default it follows the nesting. */
  readonly shape?: readonly number[];
  /** By default a typed array keeps its type, numbers are float32, big integers int64 and booleans bool. */
  readonly dtype?: DType;
}

const isRow = (data: unknown): data is ArrayLike<unknown> => Array.isArray(data) || dtypeOfArray(data) !== undefined;

const MAX_AXES = 32;

interface Nesting {
  readonly shape: readonly number[];
  readonly dtype: DType;
}

/** The shape and the dtype that the first row at each depth suggests. */
function nestingOf(data: unknown): Nesting {
  const shape: number[] = [];
  let first = data;
  let dtype: DType | undefined;
  for (; isRow(first); first = first[0]) {
    if (shape.push(first.length) > MAX_AXES) invalid('tensor', `the arrays are nested more than ${MAX_AXES} deep`);
    dtype = dtypeOfArray(first);
  }
  dtype ??= typeof first === 'boolean' ? 'bool' : typeof first === 'bigint' ? 'int64' : 'float32';
  return { shape, dtype };
}

/** Numbers are converted this many at a time, because the heap cannot hold a list as long as a large tensor. */
const CHUNK = 2 ** 16;

function flatten(data: unknown, shape: readonly number[], dtype: DType): HostArray {
  const elements = core.hostArrayOf(dtype, core.sizeOf(shape));
  let filled = 0;
  const store = (row: ArrayLike<Scalar>): void => {
    elements.set(convert(row, dtype) as never, filled);
    filled += row.length;
  };
  const numbers: Scalar[] = [];
  const path: number[] = [];
  const visit = (item: unknown): void => {
    const length = shape[path.length];
    if (length === undefined && (isScalar(item) || typeof item === 'boolean')) {
      if (numbers.push(typeof item === 'boolean' ? Number(item) : item) === CHUNK) store(numbers.splice(0));
      return;
    }
    if (!isRow(item) || item.length !== length) {
      const found = isRow(item) ? `an array of ${item.length}` : kindOf(item);
      const wanted = length === undefined ? 'a number' : `an array of ${length}`;
      invalid('tensor', `data${path.map((i) => `[${i}]`).join('')} is ${found}, where ${wanted} is needed`);
    }
    if (path.length === shape.length - 1 && !Array.isArray(item)) {
      if (numbers.length > 0) store(numbers.splice(0));
      store(item as HostArray);
      return;
    }
    for (let i = 0; i < length; i++) {
      path.push(i);
      visit(item[i]);
      path.pop();
    }
  };
  visit(data);
  store(numbers);
  return elements;
}

function convert(numbers: ArrayLike<Scalar>, dtype: DType): HostArray {
  if (dtypeOfArray(numbers) === dtype) return numbers as HostArray;
  if (!core.isFloat(dtype)) for (let i = 0; i < numbers.length; i++) checkScalar('tensor', numbers[i], dtype);
  return core.encode(numbers, dtype);
}

/**
 * Copies numbers to the device. An array in place of the options is the shape. A number that an integer dtype cannot
 * hold is an error.
 *
 * @example
 * sn.tensor([[1, 2], [3, 4]]);
 * sn.tensor(new Float32Array(6), [2, 3]);
 * sn.tensor([0, 2], { dtype: 'int32' });
 */
export function tensor(data: TensorSource, options: TensorOptions | readonly number[] = {}): Tensor {
  const chosen = (Array.isArray(options) ? { shape: options } : options) as TensorOptions;
  checkOptions('tensor', chosen, ['shape', 'dtype']);
  const found = nestingOf(data);
  const shape = checkList('tensor', 'shape', chosen.shape ?? found.shape);
  const dtype = checkDtype('tensor', chosen.dtype ?? found.dtype);
  core.checkShape('tensor', shape);
  const elements = dtypeOfArray(data) ? convert(data as HostArray, dtype) : flatten(data, found.shape, dtype);
  if (core.sizeOf(shape) !== elements.length) {
    invalid(
      'tensor',
      `the shape ${show(shape)} has ${core.sizeOf(shape)} elements but the data has ${elements.length}`,
    );
  }
  const runtime = currentRuntime();
  return new Tensor(runtime, runtime.fromHost(elements, shape, dtype));
}

const constant = (op: string, shape: readonly number[], value: number, dtype: DType): Tensor =>
  record(op, [], () => core.full(checkList(op, 'shape', shape), value, checkDtype(op, dtype)));

/** A tensor of zeros. */
export const zeros = (shape: readonly number[], dtype: DType = 'float32'): Tensor => constant('zeros', shape, 0, dtype);

/** A tensor of ones. */
export const ones = (shape: readonly number[], dtype: DType = 'float32'): Tensor => constant('ones', shape, 1, dtype);

/** A tensor that holds `value` everywhere. */
export const full = (shape: readonly number[], value: number | bigint, dtype: DType = 'float32'): Tensor =>
  record('full', [], (from) =>
    core.broadcastTo(from.number(value, checkDtype('full', dtype)), checkList('full', 'shape', shape)),
  );

/** Zeros with the shape, the dtype and the device of `x`. */
export const zerosLike = (x: Tensor): Tensor =>
  recordOn('zerosLike', x, ({ shape, dtype }) => core.full(shape, 0, dtype));

/** Ones with the shape, the dtype and the device of `x`. */
export const onesLike = (x: Tensor): Tensor =>
  recordOn('onesLike', x, ({ shape, dtype }) => core.full(shape, 1, dtype));

/** The options of `arange`. */
export interface ArangeOptions {
  /** 1 by default. It may be negative. */
  readonly step?: number;
  /** By default int32 if the bounds and the step are whole, and otherwise float32. */
  readonly dtype?: DType;
}

/** The numbers from `start` up to, but not including, `end`. Alone, the first number is the end, and the start is 0. */
export function arange(start: number, end?: number, options: ArangeOptions = {}): Tensor {
  const op = 'arange';
  checkOptions(op, options, ['step', 'dtype']);
  const bounds = end === undefined ? [0, start] : [start, end];
  const [first, limit, step] = [...bounds, options.step ?? 1].map((x) => checkNumber(op, 'each bound and the step', x));
  if (step === 0) invalid(op, 'the step must not be 0');
  const dtype = checkDtype(op, options.dtype ?? ([first, limit, step].every(Number.isInteger) ? 'int32' : 'float32'));
  const count = Math.max(0, Math.ceil((limit - first) / step));
  if (count > 0) for (const x of [first, first + (count - 1) * step]) checkScalar(op, x, dtype);
  const wide = core.isFloat(dtype) ? 'float64' : core.isBig(dtype) || dtype === 'uint32' ? 'int64' : 'int32';
  return record(op, [], (from) => {
    const offsets = core.mul(core.cast(core.iota(count), wide), checkScalar(op, step, wide));
    return core.cast(core.add(offsets, from.number(first, wide)), dtype);
  });
}

/** `count` floats that are evenly spaced from `start` to `end`, both included. */
export const linspace = (start: number, end: number, count: number, dtype: DType = 'float32'): Tensor =>
  record('linspace', [], (from) => {
    const [first, last] = [start, end].map((x) => from.number(checkNumber('linspace', 'each end', x), 'float64'));
    const positions = core.cast(core.iota(checkCount('linspace', 'the count', count, 0)), 'float64');
    const share = core.div(positions, Math.max(1, count - 1));
    const numbers = core.add(core.mul(first, core.sub(1, share)), core.mul(last, share));
    return checkFloat('linspace', core.cast(numbers, checkDtype('linspace', dtype)));
  });

/** The identity matrix with `size` rows. */
export const eye = (size: number, dtype: DType = 'float32'): Tensor =>
  record('eye', [], () => {
    const positions = core.iota(checkCount('eye', 'the size', size, 0));
    return core.cast(core.equal(core.expandDims(positions, 1), positions), checkDtype('eye', dtype));
  });
