// cuDNN's fused attention. What it makes of a row that is wholly masked depends on its version, and is not always what
// the unfused graph gives. So such a row's bias is made NaN, and if any row of the result is NaN, the generated kernel
// computes the step again. Otherwise that kernel returns at once.

import {
  abs,
  alignUp,
  broadcastTo,
  byteLengthOf,
  cast,
  dim,
  type Graph,
  less,
  narrow,
  notEqual,
  type OpOf,
  pad,
  parameter,
  reduce,
  reshape,
  stridesOf,
  type Value,
  where,
  withRank,
} from '@sinter/core';
import type { CudnnTensor } from '@sinter/native';
import type { Gpu } from '../gpu.js';
import { conditionalKernel, FLAGS } from '../kernels/conditional.js';
import { type Kernel, kernelsFor } from '../kernels/index.js';
import { type AttentionForm, attentionFormOf, MASKED } from './attention-form.js';
import type { Family } from './candidate.js';
import { kernelsOver, type LibraryCall, libraryFamily } from './library.js';

/** Where the highest bias of a row is beyond this, adding it rounds the scores away. */
const MAX_BIAS = 2 ** 13;

/** The bias as cuDNN is to read it, with a row for each query. */
function stagedBias({ bias, biasType, tensors }: AttentionForm): Value | undefined {
  if (!bias) return undefined;
  const [queries, keys] = tensors.map(({ sizes }) => sizes[2]);
  const rows = broadcastTo(bias, [...withRank(bias.shape, 4).slice(0, 2), queries, keys]);
  const ordinary = less(abs(reduce('max', rows, [3])), MAX_BIAS);
  return cast(where(ordinary, where(less(rows, MASKED), -Infinity, rows), Number.NaN), biasType);
}

/** Kernels that compute the step again if a row of its result is NaN. The scratch has their flags, then their own. */
function repairKernels(body: Graph, specialised: boolean): { kernels: Kernel[]; bytes: number } {
  const result = parameter(body.outputs[0]);
  const firsts = reshape(narrow(result, 3, 0, 1), [-1]);
  const broken = pad(cast(notEqual(firsts, firsts), 'uint8'), [[0, alignUp(firsts.size, FLAGS) - firsts.size]]);
  const flags = reduce('max', reshape(broken, [FLAGS, -1]), [1]);
  const [output, scratch] = [body.parameters.length, body.parameters.length + body.outputs.length];
  const again = kernelsFor(body, specialised);
  const kernels = [
    ...kernelsOver([result], flags, [output, scratch], specialised),
    ...again.kernels.map((kernel) => conditionalKernel(kernel, scratch)),
  ];
  return { kernels, bytes: FLAGS + dim.pin(again.scratch) };
}

export function suitsCudnnAttention({ outputs: [attend] }: Graph): boolean {
  const form = attentionFormOf(attend);
  // The rows of a bias must start 16 bytes apart.
  return form !== undefined && (!form.bias || form.tensors[1].sizes[2] % 8 === 0);
}

function planAttention({ addon, handle }: Gpu, body: Graph, specialised: boolean): LibraryCall {
  const { parameters, outputs } = body;
  const form = attentionFormOf(outputs[0]) as AttentionForm;
  const [operands, bias] = [form.tensors.slice(0, 3), stagedBias(form)];
  const inputs: CudnnTensor[] = [...operands];
  if (bias) inputs.push({ sizes: bias.shape, strides: stridesOf(bias.shape), dtype: bias.dtype });
  const { scale, causal } = form;
  const results: CudnnTensor[] = [form.tensors[3]];
  const rows = form.tensors[3].sizes.with(3, 1);
  if (outputs.length > 1) results.push({ sizes: rows, strides: stridesOf(rows), dtype: 'float32' });
  const choices = addon.planCudnnGraph(handle, {
    inputs,
    operations: [{ kind: 'attention', inputs: [...inputs.keys()], outputs: results, scale, causal }],
    computeType: 'float32',
    heuristics: ['quick'],
  });
  const scratch = parameters.length + outputs.length;
  const mayBreak = bias !== undefined || (outputs[0].op as OpOf<'attend'>).zeroRows !== 'none';
  const repair = mayBreak ? repairKernels(body, specialised) : { kernels: [], bytes: 0 };
  return {
    choices,
    slots: [
      ...operands.map(({ source }) => parameters.indexOf(source)),
      ...(bias ? [scratch] : []),
      ...outputs.map((_, i) => parameters.length + i),
    ],
    offsets: operands.map(({ offset }) => 2 * offset),
    before: bias && kernelsOver(parameters, bias, [...parameters.keys(), scratch], specialised),
    after: repair.kernels,
    staged: Math.max(bias ? byteLengthOf(bias) : 0, repair.bytes),
    scratch,
  };
}

/** cuDNN's engines for a step that suits them. */
export const cudnnAttention = (gpu: Gpu, body: Graph, specialised: boolean): Family =>
  libraryFamily(gpu, { engine: 'cuDNN', tries: 2, slowToBuild: true }, () => planAttention(gpu, body, specialised));
