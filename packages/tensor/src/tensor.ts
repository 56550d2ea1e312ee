import {
  type DType,
  decode,
  type HostArray,
  invalid,
  kindOf,
  type Scalar,
  type Shape,
  SinterError,
  show,
  Value,
  withinLimit,
} from '@sinter/core';
import { type Handle, type Runtime, release, watch } from '@sinter/runtime';
import type { Methods } from './methods.js';
import { printElements } from './print.js';
import { activeTrace } from './trace.js';

/**
 * A tensor's elements in row-major order. The 16-bit floats come as a `Float32Array`, `bool` as a `Uint8Array` and the
 * 64-bit integers as big integers.
 */
export type TensorData = HostArray;

type BigData = BigInt64Array | BigUint64Array;

/** The elements of a tensor of any dtype but the 64-bit integers. */
export type NumberData = Exclude<TensorData, BigData>;

/** A tensor's dtype is not part of its type, so its elements are typed as numbers unless big integers are asked for. */
type DataAs<Wanted> = Wanted extends BigData ? Wanted : NumberData;

/** A number, or arrays of numbers that are nested as deeply as a tensor has axes. */
export type NestedNumbers = number | NestedNumbers[];

/** The tensors of each open scope, innermost last. */
export const scopes: Tensor[][] = [];

/** Gives a tensor to the innermost scope, or to the garbage collector if there is none. */
export function assignOwner(tensor: Tensor, scoped = true): void {
  if (scoped && scopes.length > 0) scopes[scopes.length - 1].push(tensor);
  else watch(tensor, tensor.own, scopes.length === 0);
}

export interface Tensor extends Methods {}

/**
 * An immutable array of numbers on a device. Ops borrow their arguments, and give a new tensor. Each op that takes a
 * tensor first is also a method: `x.mul(2).sum()`.
 */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: methods.ts defines the methods from the table that types them
export class Tensor {
  /** The length of each axis. */
  readonly shape: readonly number[];
  /** The type of the elements. */
  readonly dtype: DType;
  /** @internal */
  readonly own: Handle;

  /**
   * Takes over one hold on `value`. Unless it is `scoped`, only `dispose` and the garbage collector free it.
   * @internal
   */
  constructor(runtime: Runtime, value: Value, scoped = true) {
    if (!(value instanceof Value))
      throw new SinterError('INVALID_ARGUMENT', 'Tensor has no public constructor: call tensor(data)');
    // The graph shares this array, so a change to it would corrupt other tensors.
    this.shape = Object.freeze([...value.shape]);
    this.dtype = value.dtype;
    this.own = { runtime, value, released: false };
    assignOwner(this, scoped);
  }

  /**
   * What ops read: the tensor's own handle, unless it is a variable that is being traced.
   * @internal
   */
  get handle(): Handle {
    return this.own;
  }

  /** The number of elements. */
  get size(): number {
    return this.own.value.size;
  }

  /** The number of axes. */
  get ndim(): number {
    return this.shape.length;
  }

  /** The name of the device that holds it, such as `cuda:0` or `cpu`. */
  get device(): string {
    return this.own.runtime.name;
  }

  /** Whether the tensor was disposed, by itself or by its scope. */
  get disposed(): boolean {
    return this.own.released;
  }

  /**
   * A copy of the elements. The event loop stays free while the device works. For 64-bit integers, which come as big
   * integers, write `data<BigInt64Array>()`.
   */
  data<Wanted = NumberData>(): Promise<DataAs<Wanted>> {
    return readLater('data', this) as Promise<DataAs<Wanted>>;
  }

  /** The elements in nested arrays, as numbers, which must hold them exactly. It waits as `data` does. */
  toArray(): Promise<NestedNumbers> {
    withinLimit(
      'toArray',
      this.shape.reduce((count, length) => count * Math.max(1, length), 1),
      'numbers',
    );
    return readLater('toArray', this).then((data) => nested(data, this.shape));
  }

  /** The only element, as a number, which must hold it exactly. The event loop stays free while the device works. */
  item(): Promise<number> {
    if (this.size !== 1) invalid('item', `it takes a tensor of one element, not a ${this.dtype}${show(this.shape)}`);
    return readLater('item', this).then(([x]) => exactly('item', x));
  }

  /** As `data`, but it blocks until the device has computed the elements. */
  dataSync<Wanted = NumberData>(): DataAs<Wanted> {
    const { runtime, value } = beginRead('dataSync', this);
    return decode(runtime.read(value), this.dtype) as DataAs<Wanted>;
  }

  /** Frees the tensor. Work that already uses it is not affected, and a second call does nothing. */
  dispose(): void {
    release(this.own);
  }

  /** As `dispose`, for `using` declarations. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /**
   * The dtype, the shape and the elements, with the middle of a large tensor left out. It blocks as `dataSync` does.
   */
  toString(): string {
    const { runtime, value, released } = this.handle;
    const elements = released ? '(disposed)' : printElements(runtime, value);
    return `Tensor ${this.dtype}${show(this.shape)}${elements.includes('\n') ? '\n' : ' '}${elements}`;
  }

  /**
   * Without it, `loss < best` would silently be false.
   * @internal
   */
  [Symbol.toPrimitive](hint: string): string {
    return hint === 'number'
      ? invalid('Tensor', 'it is not a number; use ops, or read it with item()')
      : this.toString();
  }

  /**
   * Without it, `JSON.stringify` would write out the whole runtime.
   * @internal
   */
  toJSON(): Pick<Tensor, 'dtype' | 'shape'> {
    return { dtype: this.dtype, shape: this.shape };
  }

  /** @internal */
  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return this.toString();
  }
}

/** The handle of an argument of `op`, which must be a live tensor. */
export function handleOf(op: string, given: unknown): Handle {
  if (!(given instanceof Tensor)) {
    throw new SinterError('INVALID_ARGUMENT', `${op}: it takes a tensor, not ${kindOf(given)}`);
  }
  if (given.own.released) {
    throw new SinterError('DISPOSED', `${op}: a ${given.dtype}${show(given.shape)} was used after it was disposed`);
  }
  return given.handle;
}

/** A second tensor with the same elements and a lifetime of its own. */
export function alias(op: string, tensor: Tensor): Tensor {
  const { runtime, value } = handleOf(op, tensor);
  return new Tensor(runtime, runtime.hold(value));
}

function exactly(op: string, x: Scalar): number {
  if (typeof x === 'number' || BigInt(Number(x)) === x) return Number(x);
  return invalid(op, `a number cannot hold ${x}; read it with data()`);
}

function nested(data: TensorData, shape: Shape): NestedNumbers {
  let next = 0;
  const along = (axis: number): NestedNumbers =>
    axis === shape.length
      ? exactly('toArray', data[next++])
      : Array.from({ length: shape[axis] }, () => along(axis + 1));
  return along(0);
}

function beginRead(op: string, tensor: Tensor): Handle {
  const handle = handleOf(op, tensor);
  if (scopes.length === 0) handle.runtime.flush();
  return handle;
}

function readLater(op: string, tensor: Tensor): Promise<TensorData> {
  // A traced function cannot await, so a rejection would go unhandled and end the process.
  if (activeTrace())
    invalid(op, 'a tensor cannot be read while the function is traced; return it, and read it outside');
  const read = async (): Promise<TensorData> => {
    const { runtime, value } = beginRead(op, tensor);
    return decode(await runtime.readAsync(value), tensor.dtype);
  };
  return read();
}
