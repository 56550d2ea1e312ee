import {
  accumulatorOf,
  byteLengthOf,
  type DType,
  epilogueOf,
  hasEpilogue,
  isByteContraction,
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
import { bareContraction, finishingKernels, kernelsOver, type LibraryCall, libraryFamily } from './library.js';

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

export function describeConvolution(contraction: Value): CudnnGraphDescription {
  const op = contraction.op as ConvolutionOp;
  const { bias, residual, clamp } = epilogueOf(op);
  const { inputs } = contraction;
  const computeType = accumulatorOf(contraction.dtype);
  const axes = (list: readonly number[], fill: number): readonly number[] =>
    list.length === 1 ? [fill, ...list] : list;
  const [before, after] = [0, 1].map((side) => op.pads.map((pair) => pair[side]));
  const sliding = {
    strides: axes(op.strides, 1),
    dilations: axes(op.dilations, 1),
    before: axes(before, 0),
    after: axes(after, 0),
  };

  const operations: Omit<CudnnOperation, 'outputs'>[] = [{ kind: op.kind, inputs: [0, 1], sliding }];
  const latest = (): number => inputs.length + operations.length - 1;
  // The precompiled engines match only this order: the residual, the bias, then the activation.
  if (residual) operations.push({ kind: 'add', inputs: [latest(), inputs.length - 1] });
  if (bias) operations.push({ kind: 'add', inputs: [latest(), 2] });
  if (clamp !== 'none')
    operations.push({ kind: 'relu', inputs: [latest()], ceiling: clamp === 'relu6' ? 6 : undefined });
  return {
    inputs: inputs.map(({ shape, dtype }) => tensorOf(withRank(shape, contraction.rank), dtype)),
    operations: operations.map((operation, i) => ({
      ...operation,
      outputs: [tensorOf(contraction.shape, i === operations.length - 1 ? contraction.dtype : computeType)],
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
export function cudnnFamilies(gpu: Gpu, contraction: Value, specialised: boolean): Family[] {
  const { cudnn } = gpu.versions;
  if (cudnn === undefined || contraction.op.kind === 'matmul' || isByteContraction(contraction)) return [];
  if ([contraction, ...contraction.inputs].some(({ shape }) => Math.max(...shape) >= 2 ** 31)) return [];
  // See `evenFilterPads`.
  if (contraction.op.kind === 'convFilter' && contraction.op.pads.some(([before, after]) => before !== after))
    return [];
  if (errataFor(gpu.info.architecture, gpu.versions).some(({ suspects }) => suspects?.(contraction))) {
    const convolution = `${contraction.dtype}${show(contraction.shape)}`;
    const warning = `This cuDNN (${cudnn}) may miscompute 3D convolutions such as ${convolution}.`;
    warnOnce(gpu, 'SINTER_OLD_CUDNN', `${warning} Install 9.16 or later.`);
  }
  // Every Tensor Core engine rounds float32 operands to TF32.
  const { dtype } = contraction.inputs[0];
  const exact = dtype === 'float32' && (contraction.op as ConvolutionOp).math !== 'tf32';
  const barred: readonly ChoiceNote[] = exact ? [...INEXACT, 'tensorCore'] : INEXACT;
  const accepts = ({ notes }: Choice): boolean => !notes.some((note) => barred.includes(note));
  const [output, scratch] = [contraction.inputs.length, contraction.inputs.length + 1];
  const family = (route: string | undefined, tries: number, planned: Value, rest: () => Partial<LibraryCall>): Family =>
    libraryFamily(gpu, { engine: 'cuDNN', route, tries, accepts }, () => ({
      choices: gpu.addon.planCudnnGraph(gpu.handle, describeConvolution(planned)),
      slots: [...planned.inputs.keys(), output],
      scratch,
      ...rest(),
    }));

  const whole = family(undefined, TRIES, contraction, () => ({}));
  if (dtype !== contraction.dtype) {
    // Few engines give 16-bit operands a wider result, so the others' result is widened after them.
    const narrow = bareContraction(contraction, dtype);
    const widening = (): Partial<LibraryCall> => ({
      slots: [0, 1, scratch],
      staged: byteLengthOf(narrow),
      after: finishingKernels(contraction, narrow, specialised),
    });
    return [whole, family('kernel', TRIES, narrow, widening)];
  }
  const forward = asForward(contraction);
  if (forward) {
    const [, mirrored] = forward.inputs;
    const mirroring = (): Partial<LibraryCall> => ({
      slots: [0, scratch, output],
      staged: byteLengthOf(mirrored),
      before: kernelsOver([contraction.inputs[1]], mirrored, [1, scratch], specialised),
    });
    return [whole, family('mirror', TRIES / 3, forward, mirroring)];
  }
  if (!hasEpilogue(contraction.op)) return [whole];
  const inPlace = (): Partial<LibraryCall> => ({ after: [epilogueKernel(contraction, specialised)] });
  return [whole, family('kernel', TRIES / 2, bareContraction(contraction), inPlace)];
}
