import * as core from '@sinter/core';
import { checkOptions, type DType, invalid, kindOf, quoted, SinterError, sameShape, show } from '@sinter/core';
import { checkCount, checkDtype, checkFlag, checkList } from './arguments.js';
import { currentRuntime } from './device.js';
import { recordMany } from './record.js';
import { checkSynchronous, innerScope } from './scope.js';
import { placed, withGradient } from './tapes.js';
import { Tensor } from './tensor.js';

/** What a kernel writes. A tensor serves, for an output like it. */
export interface OutputType {
  /** The length of each axis. */
  readonly shape: readonly number[];
  /** The type of the elements. */
  readonly dtype: DType;
}

type Outputs = OutputType | readonly OutputType[];

/** A tensor for one output, and an array of them for an array. */
export type KernelResult<Output> = Output extends readonly unknown[]
  ? { -readonly [Place in keyof Output]: Tensor }
  : Tensor;

/** One launch of a kernel. */
export interface KernelLaunch<Output> {
  /** The type of its output, or an array of them. */
  readonly output: Output;
  /** `gridDim.x`. */
  readonly blocks: number;
  /** `blockDim.x`, 256 by default. */
  readonly threads?: number;
  /** Its last arguments, such as sizes. C++ converts each from a `double`. */
  readonly numbers?: readonly number[];
  /** Fills the outputs with zeros first. Otherwise the kernel must write every element. */
  readonly zeroed?: boolean;
}

/** The options of `kernel`. */
export interface KernelOptions<Args extends unknown[], Output> {
  /** The `__global__` function in `source`. It takes a pointer to each tensor argument, then to each output, then the numbers. */
  readonly name: string;
  /** CUDA C++ that includes no header. */
  readonly source: string;
  /** Says how to launch it for the arguments of a call. */
  launch(...args: Args): KernelLaunch<Output>;
  /** The same in ops, for the reference device. */
  fallback?(...args: NoInfer<Args>): Tensor | readonly Tensor[];
}

const MAX_THREADS = 1024;
const MAX_BLOCKS = 2 ** 31 - 1;
const MAX_TENSORS = 256;

function typesIn(op: string, output: Outputs): OutputType[] {
  const listed: readonly OutputType[] = Array.isArray(output) ? output : [output];
  if (listed.length === 0) invalid(op, 'it needs at least one output');
  return listed.map((type) => {
    if (typeof type !== 'object' || type === null) invalid(op, `an output is { shape, dtype }, not ${kindOf(type)}`);
    const shape = checkList(op, "output's shape", type.shape);
    core.checkShape(op, shape);
    return { shape, dtype: checkDtype(op, type.dtype) };
  });
}

function checkLaunch(op: string, launch: KernelLaunch<Outputs>) {
  if (typeof launch !== 'object' || launch === null) invalid(op, `launch must give an object, not ${kindOf(launch)}`);
  checkOptions(op, launch, ['output', 'blocks', 'threads', 'numbers', 'zeroed']);
  const types = typesIn(op, launch.output);
  const isEmpty = types.every(({ shape }) => shape.includes(0));
  const blocks = checkCount(op, 'blocks', launch.blocks, isEmpty ? 0 : 1);
  const threads = checkCount(op, 'threads', launch.threads ?? 256, 1);
  if (blocks > MAX_BLOCKS || threads > MAX_THREADS) {
    invalid(op, `a launch has at most ${MAX_BLOCKS} blocks of ${MAX_THREADS} threads, not ${blocks} of ${threads}`);
  }
  const numbers = checkList(op, 'numbers', launch.numbers ?? []);
  return { types, numbers, gridSize: blocks, threads, zeroed: checkFlag(op, 'zeroed', launch.zeroed) };
}

function checkFallback(op: string, result: unknown, types: readonly OutputType[]): Tensor[] {
  const results: unknown[] = Array.isArray(result) ? result : [result];
  const fits = (y: unknown, i: number): y is Tensor =>
    y instanceof Tensor && y.dtype === types[i].dtype && sameShape(y.shape, types[i].shape);
  if (results.length === types.length && results.every(fits)) return results;
  const got = results.map((y) => (y instanceof Tensor ? y.dtype + show(y.shape) : kindOf(y)));
  const wanted = types.map(({ shape, dtype }) => dtype + show(shape));
  return invalid(op, `the fallback gives ${got.join(', ')}, but the kernel's outputs are ${wanted.join(', ')}`);
}

/**
 * Makes an op of your own CUDA source, which is compiled once for each set of dtypes, and cached. It must read its
 * inputs only, and give the same outputs for the same inputs. For `grad`, wrap it in `customGradient`.
 *
 * @example
 * const cube = sn.kernel({
 *   name: 'cube',
 *   source: `__global__ void cube(const float* x, float* y, int n) {
 *     int i = blockIdx.x * blockDim.x + threadIdx.x;
 *     if (i < n) y[i] = x[i] * x[i] * x[i];
 *   }`,
 *   launch: (x: sn.Tensor) => ({ output: x, blocks: Math.ceil(x.size / 256), numbers: [x.size] }),
 *   fallback: (x) => x.pow(3),
 * });
 */
export function kernel<Args extends unknown[], const Output extends Outputs>(
  options: KernelOptions<Args, Output>,
): (...args: Args) => KernelResult<Output> {
  if (typeof options !== 'object' || options === null) invalid('kernel', `it takes options, not ${kindOf(options)}`);
  checkOptions('kernel', options, ['name', 'source', 'launch', 'fallback']);
  const { name, source, launch, fallback } = options;
  if (typeof name !== 'string' || !/^[A-Za-z_]\w*$/.test(name)) {
    invalid('kernel', `the name must be that of a C++ function, not ${quoted(name)}`);
  }
  const op = `kernel ${name}`;
  if (typeof source !== 'string') invalid(op, `the source must be a string, not ${kindOf(source)}`);
  checkSynchronous(`${op}: launch`, launch);
  if (fallback !== undefined) checkSynchronous(`${op}: fallback`, fallback);
  const backward = (): never => {
    throw new SinterError('UNSUPPORTED', `${op} has no gradient; give it one with customGradient`);
  };

  return (...args) =>
    innerScope(() => {
      const tensors = args.filter((arg) => arg instanceof Tensor);
      const inputs = tensors.map((tensor) => placed(op, tensor));
      if (tensors.length > MAX_TENSORS) invalid(op, `it takes at most ${MAX_TENSORS} tensors, not ${tensors.length}`);
      const described = launch(...args);
      const { types, numbers, ...grid } = checkLaunch(op, described);
      let results: Tensor[];
      if ((inputs[0]?.runtime ?? currentRuntime()).device.kind === 'cuda') {
        results = recordMany(op, tensors, (from) => {
          const scalars = numbers.map((number) => from.number(number, 'float64'));
          return core.customKernel(
            { name, source, ...grid },
            tensors.map((x) => from.tensor(x)),
            types,
            scalars,
          );
        });
      } else if (fallback) {
        results = checkFallback(op, fallback(...args), types);
      } else {
        throw new SinterError('UNSUPPORTED', `${op}: the reference device cannot run CUDA; give the kernel a fallback`);
      }
      const outputs = withGradient(
        inputs,
        results.map((y) => placed(op, y)),
        { readsValues: false, backward },
      );
      return (Array.isArray(described.output) ? outputs : outputs[0]) as KernelResult<Output>;
    });
}
