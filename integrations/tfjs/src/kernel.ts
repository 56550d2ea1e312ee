import { call, type DType, type HostArray, type Shape, Value } from '@sinter/core';
import type { Runtime } from '@sinter/runtime';
import {
  engine,
  type NamedAttrMap,
  type NamedTensorInfoMap,
  registerKernel,
  type Tensor,
  type TensorInfo,
} from '@tensorflow/tfjs-core';
import { BACKEND_NAME, type SinterBackend } from './backend.js';
import { currentEngines } from './engines.js';
import { withNumerics } from './numerics.js';

/** A kernel's inputs by name, or by position for those that take a list. An optional one may be absent. */
export type Inputs = Readonly<Record<string, Value>>;

/** A kernel: it records core's ops, and holds or releases nothing. Results are float32, int32 or bool. */
export type Lowering<Attrs = never> = (inputs: Inputs, attrs: Attrs, context: KernelContext) => Value | Value[];

export type KernelTable = Readonly<Record<string, Lowering>>;

/** A kernel that deals with tfjs's tensors itself. */
export type TensorKernel<Attrs = never> = (
  tensors: NamedTensorInfoMap,
  attrs: Attrs,
  backend: SinterBackend,
) => TensorInfo | TensorInfo[];

/** The inputs that hold a graph model's weights, which are not variables. */
const WEIGHT_INPUTS = new Set(['filter', 'bias', 'mean', 'variance', 'scale', 'offset', 'preluActivationWeights']);

/** What one run of a kernel may need beyond its inputs. */
export class KernelContext {
  private held: Value[] | undefined;

  constructor(
    readonly name: string,
    readonly backend: SinterBackend,
    readonly tensors: NamedTensorInfoMap,
  ) {}

  get runtime(): Runtime {
    return this.backend.runtime;
  }

  /** A number that may change from step to step. It is data, so it does not change the program. */
  scalar(value: number, dtype: DType = 'float32'): Value {
    return this.keep(this.runtime.scalar(value, dtype));
  }

  /** As `scalar`, for an array. */
  data(elements: HostArray, shape: Shape, dtype: DType): Value {
    return this.keep(this.runtime.fromHost(elements, shape, dtype));
  }

  release(): void {
    if (this.held) for (const value of this.held) this.runtime.release(value);
  }

  private keep(value: Value): Value {
    this.held ??= [];
    this.held.push(value);
    return value;
  }
}

/** Gives each result a dataId. If one is refused, none is kept. */
export function outputsOf<T>(
  backend: SinterBackend,
  results: readonly T[],
  output: (result: T) => TensorInfo,
): TensorInfo[] {
  const outputs: TensorInfo[] = [];
  try {
    for (const result of results) outputs.push(output(result));
    return outputs;
  } catch (error) {
    for (const { dataId } of outputs) backend.disposeData(dataId);
    throw error;
  }
}

/** Runs a lowering on tfjs's tensors. A kernel with string or complex inputs is passed to `otherwise`. */
export function lowered(name: string, lowering: Lowering, otherwise: TensorKernel): TensorKernel {
  const isDense = name === '_FusedMatMul';
  return (tensors, attrs, backend) => {
    const inputs: Record<string, Value> = {};
    for (const key in tensors) {
      const tensor = tensors[key];
      if (tensor === undefined || tensor === null) continue;
      if (tensor.dtype === 'string' || tensor.dtype === 'complex64') return otherwise(tensors, attrs, backend);
      inputs[key] = backend.valueFor(tensor, WEIGHT_INPUTS.has(key) || (isDense && key === 'b'));
    }
    const context = new KernelContext(name, backend, tensors);
    try {
      const result = lowering(inputs, attrs, context);
      if (result instanceof Value) return backend.output(withNumerics(name, inputs, [result])[0]);
      return outputsOf(backend, withNumerics(name, inputs, result), (value) => backend.output(value));
    } finally {
      context.release();
    }
  };
}

/**
 * Records a lowering of many nodes as one. It then runs once for each set of attributes and input types, so it must
 * not take data from its context, or make checks.
 */
export function recordedWhole(name: string, lowering: Lowering): Lowering {
  return (inputs, attrs, context) => {
    const keys = Object.keys(inputs);
    const build = (values: readonly Value[]): Value[] => {
      const named = Object.fromEntries(keys.map((key, i) => [key, values[i]]));
      return [lowering(named, attrs, context)].flat();
    };
    const results = call([name, keys, attrs, currentEngines()], Object.values(inputs), build);
    return results.length === 1 ? results[0] : results;
  };
}

export const numbersOnly =
  (name: string): TensorKernel =>
  (tensors) => {
    const dtypes = Object.values(tensors).map((tensor) => tensor?.dtype);
    const refused = dtypes.includes('string') ? 'string' : 'complex64';
    throw new Error(`${name} does not support ${refused} tensors`);
  };

/** The names that the backend goes by. tfjs keeps kernels under each. */
export const kernelNamespaces = new Set([BACKEND_NAME]);

export function registerTensorKernel(kernelName: string, kernel: TensorKernel): void {
  for (const backendName of kernelNamespaces) {
    registerKernel({
      kernelName,
      backendName,
      kernelFunc: ({ inputs, attrs, backend }) => kernel(inputs, attrs as never, backend as SinterBackend),
    });
  }
}

/**
 * Registers a kernel of Sinter's own, and gives the function that runs it through tfjs's engine: so its results are
 * tracked, and `registerGradient` under the same name gives it a gradient. Call it only while `activeBackend()` is set.
 */
export function defineKernel<Attrs, Result extends Tensor | Tensor[] = Tensor>(
  name: string,
  lowering: Lowering<Attrs>,
): (inputs: Readonly<Record<string, Tensor | undefined>> | readonly Tensor[], attrs: Attrs) => Result {
  registerTensorKernel(name, lowered(name, lowering, numbersOnly(name)));
  return (inputs, attrs) => engine().runKernel(name, inputs as Record<string, Tensor>, attrs as NamedAttrMap) as Result;
}
