import { type DType, decode, type HostArray, SinterError, show, type Value } from '@sinter/core';
import type { Runtime } from '@sinter/runtime';
import { printElements } from './print.js';

/**
 * A tensor's elements in row-major order. The 16-bit floats come as a `Float32Array`, `bool` as a `Uint8Array` and the
 * 64-bit integers as big integers.
 */
export type TensorData = HostArray;

/** One hold on a value. It stands apart from its tensor so that the finaliser can reach it. */
export interface Handle {
  readonly runtime: Runtime;
  readonly value: Value;
  released: boolean;
}

function release(handle: Handle): void {
  if (handle.released) return;
  handle.released = true;
  handle.runtime.release(handle.value);
}

const finaliser = new FinalizationRegistry(release);

/** The tensors of each open scope, innermost last. */
export const scopes: Tensor[][] = [];

/** Gives a tensor to the innermost scope, or to the garbage collector if there is none. */
export function assignOwner(tensor: Tensor): void {
  if (scopes.length > 0) scopes[scopes.length - 1].push(tensor);
  else finaliser.register(tensor, tensor.handle, tensor.handle);
}

/** An immutable array of numbers on a device. Ops borrow their arguments, and give a new tensor. */
export class Tensor {
  /** The length of each axis. */
  readonly shape: readonly number[];
  /** The type of the elements. */
  readonly dtype: DType;
  /** @internal */
  readonly handle: Handle;

  /**
   * Takes over one hold on `value`.
   * @internal
   */
  constructor(runtime: Runtime, value: Value) {
    if (!value) throw new SinterError('INVALID_ARGUMENT', 'Tensor has no public constructor: call tensor(data)');
    // The graph shares this array, so a change to it would corrupt other tensors.
    this.shape = Object.freeze([...value.shape]);
    this.dtype = value.dtype;
    this.handle = { runtime, value, released: false };
    assignOwner(this);
  }

  /** The number of elements. */
  get size(): number {
    return this.handle.value.size;
  }

  /** Whether the tensor was disposed, by itself or by its scope. */
  get disposed(): boolean {
    return this.handle.released;
  }

  /** A copy of the elements. The event loop stays free while the device works. */
  async data(): Promise<TensorData> {
    const { runtime, value } = beginRead('data', this);
    return decode(await runtime.readAsync(value), this.dtype);
  }

  /** A copy of the elements. It blocks until the device has computed them. */
  dataSync(): TensorData {
    const { runtime, value } = beginRead('dataSync', this);
    return decode(runtime.read(value), this.dtype);
  }

  /** Frees the tensor. Work that already uses it is not affected, and a second call does nothing. */
  dispose(): void {
    if (this.handle.released) return;
    finaliser.unregister(this.handle);
    release(this.handle);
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

  /** @internal */
  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return this.toString();
  }
}

/** Names a wrong argument in an error. */
export function kindOf(given: unknown): string {
  if (given === null || given === undefined) return String(given);
  const name = typeof given === 'object' ? (given.constructor?.name ?? 'Object') : typeof given;
  return `${/^[aeio]/i.test(name) ? 'an' : 'a'} ${name}`;
}

/** The handle of an argument of `op`, which must be a live tensor. */
export function handleOf(op: string, given: unknown): Handle {
  if (!(given instanceof Tensor)) {
    throw new SinterError('INVALID_ARGUMENT', `${op}: it takes a tensor, not ${kindOf(given)}`);
  }
  if (given.handle.released) {
    throw new SinterError('DISPOSED', `${op}: a ${given.dtype}${show(given.shape)} was used after it was disposed`);
  }
  return given.handle;
}

/** A second tensor with the same elements and a lifetime of its own. */
export function alias(op: string, tensor: Tensor): Tensor {
  const { runtime, value } = handleOf(op, tensor);
  return new Tensor(runtime, runtime.hold(value));
}

function beginRead(op: string, tensor: Tensor): Handle {
  const handle = handleOf(op, tensor);
  if (scopes.length === 0) handle.runtime.boundary();
  return handle;
}
