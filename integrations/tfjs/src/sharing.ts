import { invalid, SinterError, show } from '@sinter/core';
import {
  type Elements,
  type Frontend,
  findRuntime,
  isResident,
  type Resident,
  type Runtime,
  referenceRuntime,
  Shared,
} from '@sinter/runtime';
import { type DataType, engine, Tensor, tensor as tensorOf, tidy } from '@tensorflow/tfjs-core';
import { activeBackend } from './registration.js';

const DTYPES = ['float32', 'int32', 'bool'];

function checkDtype(op: string, { dtype, shape }: { dtype: string; shape: readonly number[] }): void {
  if (DTYPES.includes(dtype)) return;
  invalid(op, `it takes a tensor of ${DTYPES.join(', ')}, not a ${dtype}${show(shape)}: cast it first`);
}

function checkAlive(op: string, tensor: Tensor): void {
  if (!(tensor instanceof Tensor)) invalid(op, 'it takes a tensor of TensorFlow.js');
  if (tensor.isDisposed) throw new SinterError('DISPOSED', `${op}: the tensor has been disposed`);
}

/** A tensor that takes over a hold. Its elements are copied only if another backend than Sinter's is current. */
export function adopt(op: string, { runtime, value }: Resident): Tensor {
  try {
    checkDtype(op, value);
    const backend = activeBackend();
    if (!backend) {
      runtime.fallback(op, `the backend is '${engine().backendName}'`);
      return tensorOf(runtime.read(value) as Float32Array, [...value.shape], value.dtype as DataType);
    }
    if (backend.runtime !== runtime) {
      invalid(op, `the tensor is on ${runtime.name}, but TensorFlow.js runs on ${backend.runtime.name}: move it first`);
    }
    return engine().makeTensorFromTensorInfo({ ...backend.output(value), shape: [...value.shape] }, backend);
  } finally {
    runtime.release(value);
  }
}

/** A new hold on a tensor's elements. Those of another backend are copied to the runtime that `elsewhere` gives. */
export function heldBy(op: string, tensor: Tensor, elsewhere: () => Runtime): Resident {
  checkAlive(op, tensor);
  checkDtype(op, tensor);
  const backend = activeBackend();
  if (backend) return { runtime: backend.runtime, value: backend.runtime.hold(backend.valueFor(tensor)) };
  const runtime = elsewhere();
  runtime.fallback(op, `the backend is '${engine().backendName}'`);
  return { runtime, value: runtime.fromHost(tensor.dataSync(), tensor.shape, tensor.dtype as 'float32') };
}

export const FRONTEND: Frontend<Tensor> = {
  isTensor: (item) => item instanceof Tensor,
  open(op, tensor): Elements {
    checkAlive(op, tensor);
    if (tensor.dtype !== 'string') checkDtype(op, tensor);
    const backend = tensor.dtype === 'string' ? undefined : activeBackend();
    if (backend) return { runtime: backend.runtime, value: backend.valueFor(tensor) };
    return { data: tensor.dataSync(), shape: tensor.shape, dtype: tensor.dtype };
  },
  make(elements) {
    if (isResident(elements)) return adopt('tensor', elements);
    if (elements.dtype !== 'string') checkDtype('tensor', elements);
    return tensorOf(elements.data as Float32Array, [...elements.shape], elements.dtype as DataType);
  },
  dispose: (tensor) => tensor.dispose(),
  scoped<Result>(work: () => Result) {
    let result!: Result;
    tidy(() => {
      result = work();
      return result instanceof Promise
        ? engine().state.activeScope.track.filter((t) => !t.isDisposed)
        : (result as Tensor);
    });
    return result;
  },
};

/**
 * Offers a tensor's elements to another of Sinter's packages, without a copy.
 *
 * @example
 * const features = sn.fromShared(share(model.predict(images) as tf.Tensor));
 */
export function share(tensor: Tensor): Shared {
  checkAlive('share', tensor);
  checkDtype('share', tensor);
  return new Shared(() => heldBy('share', tensor, () => findRuntime() ?? referenceRuntime()), tensor);
}

/**
 * A tensor over the elements that another of Sinter's packages has shared. It outlives the tensor that they came from.
 *
 * @example
 * model.predict(fromShared(sn.share(images)));
 */
export const fromShared = (shared: Shared): Tensor => adopt('fromShared', Shared.take('fromShared', shared));
