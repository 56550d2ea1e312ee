import {
  accumulatorOf,
  type DType,
  isHalf,
  type OpOf,
  type Shape,
  show,
  stridesOf,
  type TensorType,
  type Value,
  withRank,
} from '@sinter/core';
import type { ChoiceNote, CudnnGraphDescription, CudnnOperation, CudnnTensor } from '@sinter/native';
import type { Gpu } from '../gpu.js';
import { appliedEpilogue, type Library } from './library.js';

type ConvolutionOp = OpOf<'conv' | 'convData' | 'convFilter'>;

/** These engines lose accuracy, or spread a NaN beyond its window. */
const INEXACT: readonly ChoiceNote[] = ['narrowsInputs', 'narrowSums', 'fft', 'winograd'];

/** cuDNN names axes channels-first whatever their strides, and has no 1D convolution. */
export function tensorOf(channelsLast: Shape, dtype: DType): CudnnTensor {
  const shape = channelsLast.length === 3 ? channelsLast.toSpliced(1, 0, 1) : channelsLast;
  const reorder = (list: Shape): number[] => [list[0], list[list.length - 1], ...list.slice(1, -1)];
  return { sizes: reorder(shape), strides: reorder(stridesOf(shape)), dtype };
}

export function describeConvolution(product: Value, fused: boolean): CudnnGraphDescription {
  const op = product.op as ConvolutionOp;
  const { bias, residual, clamp } = appliedEpilogue(product, fused);
  const inputs: TensorType[] = product.inputs.slice(0, 2 + Number(bias) + Number(residual));
  const computeType = accumulatorOf(product.dtype);
  const axes = (list: readonly number[], fill: number): readonly number[] =>
    list.length === 1 ? [fill, ...list] : list;
  const [before, after] = [0, 1].map((side) => op.pads.map((pair) => pair[side]));
  const sliding = {
    strides: axes(op.strides, 1),
    dilations: axes(op.dilations, 1),
    before: axes(before, 0),
    after: axes(after, 0),
  };

  const operations: Omit<CudnnOperation, 'output'>[] = [{ kind: op.kind, inputs: [0, 1], sliding }];
  const latest = (): number => inputs.length + operations.length - 1;
  // The precompiled engines match only this order: the residual, the bias, then the activation.
  if (residual) operations.push({ kind: 'add', inputs: [latest(), inputs.length - 1] });
  if (bias) operations.push({ kind: 'add', inputs: [latest(), 2] });
  if (clamp !== 'none')
    operations.push({ kind: 'relu', inputs: [latest()], ceiling: clamp === 'relu6' ? 6 : undefined });
  return {
    inputs: inputs.map(({ shape, dtype }) => tensorOf(withRank(shape, product.rank), dtype)),
    operations: operations.map((operation, i) => ({
      ...operation,
      output: tensorOf(product.shape, i === operations.length - 1 ? product.dtype : computeType),
    })),
    computeType,
  };
}

/** Whether this cuDNN is reported to miscompute such a convolution (PyTorch's issues 163539 and 167024). */
export function isSuspect(version: number, product: Value): boolean {
  if (product.rank !== 5) return false;
  if (isHalf(product.dtype)) return version >= 90800 && version < 91500;
  return (product.op as ConvolutionOp).math === 'tf32' && version >= 91002 && version < 91600;
}

const warned = new WeakSet<Gpu>();

export function cudnnLibrary(gpu: Gpu, product: Value): Library | undefined {
  const { cudnn } = gpu.versions;
  if (cudnn === undefined || product.op.kind === 'matmul') return undefined;
  // See `evenFilterPads`.
  if (product.op.kind === 'convFilter' && product.op.pads.some(([before, after]) => before !== after)) return undefined;
  if (isSuspect(cudnn, product) && !warned.has(gpu)) {
    warned.add(gpu);
    const convolution = `${product.dtype}${show(product.shape)}`;
    const warning = `This cuDNN (${cudnn}) may miscompute 3D convolutions such as ${convolution}. Install 9.16 or later.`;
    process.emitWarning(warning, { code: 'SINTER_OLD_CUDNN' });
  }
  // Every Tensor Core engine rounds float32 operands to TF32.
  const exact = product.dtype === 'float32' && (product.op as ConvolutionOp).math !== 'tf32';
  const barred: readonly ChoiceNote[] = exact ? [...INEXACT, 'tensorCore'] : INEXACT;
  return {
    engine: 'cuDNN',
    tries: 12,
    plan(fused) {
      const graph = describeConvolution(product, fused);
      return { choices: gpu.addon.planCudnnGraph(gpu.handle, graph), inputs: graph.inputs.map((_, i) => i) };
    },
    accepts: ({ notes }) => !notes.some((note) => barred.includes(note)),
  };
}
