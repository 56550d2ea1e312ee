import {
  accumulatorOf,
  byteLengthOf,
  type DType,
  epilogueOf,
  hasEpilogue,
  NO_EPILOGUE,
  type OpOf,
  type Pads,
  reachOf,
  reverse,
  type Shape,
  show,
  sizeOf,
  spatialOf,
  stridesOf,
  transpose,
  Value,
  withRank,
} from '@sinter/core';
import type { Choice, ChoiceNote, CudnnGraphDescription, CudnnOperation, CudnnTensor } from '@sinter/native';
import { errataFor } from '../discovery/errata.js';
import type { Gpu } from '../gpu.js';
import { epilogueKernel } from '../kernels/index.js';
import { warnOnce } from '../warnings.js';
import type { Family } from './candidate.js';
import { bareProduct, finishingKernels, kernelsOver, libraryFamily, type Plan } from './library.js';

type ConvolutionOp = OpOf<'conv' | 'convData' | 'convFilter'>;

const TRIES = 12;

/** These engines lose accuracy, or spread a NaN beyond its window. */
const INEXACT: readonly ChoiceNote[] = ['narrowsInputs', 'narrowSums', 'fft', 'winograd'];

/** cuDNN names axes channels-first whatever their strides, and has no 1D convolution. */
export function tensorOf(channelsLast: Shape, dtype: DType): CudnnTensor {
  const shape = channelsLast.length === 3 ? channelsLast.toSpliced(1, 0, 1) : channelsLast;
  const reorder = (list: Shape): number[] => [list[0], list[list.length - 1], ...list.slice(1, -1)];
  return { sizes: reorder(shape), strides: reorder(stridesOf(shape)), dtype };
}

export function describeConvolution(product: Value): CudnnGraphDescription {
  const op = product.op as ConvolutionOp;
  const { bias, residual, clamp } = epilogueOf(op);
  const { inputs } = product;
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
    heuristics: ['quick', 'fallback'],
  };
}

/**
 * A data gradient with no stride as a forward convolution by the mirrored filter, for which cuDNN has engines that are
 * several times faster when the channels are few.
 */
export function asForward({ op, inputs: [dy, filter], shape, dtype }: Value): Value | undefined {
  if (op.kind !== 'convData' || op.groups > 1 || op.strides.some((stride) => stride > 1)) return undefined;
  const window = spatialOf(filter.shape);
  const pads: Pads = op.pads.map(([before, after], i) => {
    const full = reachOf(window[i], op.dilations[i]) - 1;
    return [full - before, full - after];
  });
  if (sizeOf(window) === 1 || pads.flat().some((count) => count < 0)) return undefined;
  const axes = window.map((_, i) => 1 + i);
  const mirrored = transpose(reverse(filter, axes), [filter.rank - 1, ...axes, 0]);
  return new Value({ ...op, kind: 'conv', pads, epilogue: NO_EPILOGUE }, [dy, mirrored], shape, dtype);
}

/** cuDNN's families for a convolution or one of its gradients. */
export function cudnnFamilies(gpu: Gpu, product: Value, specialised: boolean): Family[] {
  const { cudnn } = gpu.versions;
  if (cudnn === undefined || product.op.kind === 'matmul') return [];
  if ([product, ...product.inputs].some(({ shape }) => Math.max(...shape) >= 2 ** 31)) return [];
  // See `evenFilterPads`.
  if (product.op.kind === 'convFilter' && product.op.pads.some(([before, after]) => before !== after)) return [];
  if (errataFor(gpu.info.architecture, gpu.versions).some(({ suspects }) => suspects?.(product))) {
    const convolution = `${product.dtype}${show(product.shape)}`;
    const warning = `This cuDNN (${cudnn}) may miscompute 3D convolutions such as ${convolution}.`;
    warnOnce(gpu, 'SINTER_OLD_CUDNN', `${warning} Install 9.16 or later.`);
  }
  // Every Tensor Core engine rounds float32 operands to TF32.
  const { dtype } = product.inputs[0];
  const exact = dtype === 'float32' && (product.op as ConvolutionOp).math !== 'tf32';
  const barred: readonly ChoiceNote[] = exact ? [...INEXACT, 'tensorCore'] : INEXACT;
  const accepts = ({ notes }: Choice): boolean => !notes.some((note) => barred.includes(note));
  const [output, scratch] = [product.inputs.length, product.inputs.length + 1];
  const family = (route: string | undefined, tries: number, planned: Value, rest: () => Partial<Plan>): Family =>
    libraryFamily(gpu, { engine: 'cuDNN', route, tries, accepts }, () => ({
      choices: gpu.addon.planCudnnGraph(gpu.handle, describeConvolution(planned)),
      slots: [...planned.inputs.keys(), output],
      scratch,
      ...rest(),
    }));

  const whole = family(undefined, TRIES, product, () => ({}));
  if (dtype !== product.dtype) {
    // Few engines give 16-bit operands a wider result, so the others' result is widened after them.
    const narrow = bareProduct(product, dtype);
    const widening = (): Partial<Plan> => ({
      slots: [0, 1, scratch],
      staged: byteLengthOf(narrow),
      after: finishingKernels(product, narrow, specialised),
    });
    return [whole, family('kernel', TRIES, narrow, widening)];
  }
  const forward = asForward(product);
  if (forward) {
    const [, mirrored] = forward.inputs;
    const mirroring = (): Partial<Plan> => ({
      slots: [0, scratch, output],
      staged: byteLengthOf(mirrored),
      before: kernelsOver([product.inputs[1]], mirrored, [1, scratch], specialised),
    });
    return [whole, family('mirror', TRIES / 3, forward, mirroring)];
  }
  if (!hasEpilogue(product.op)) return [whole];
  const inPlace = (): Partial<Plan> => ({ after: [epilogueKernel(product, specialised)] });
  return [whole, family('kernel', TRIES / 2, bareProduct(product), inPlace)];
}
