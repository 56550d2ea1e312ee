// The two ways to run an `attentionGradient`: cuDNN's, and the generated kernels of its decomposition.

import {
  alignUp,
  behindReshapes,
  byteLengthOf,
  decomposeFused,
  type Graph,
  logSumExpOf,
  type OpOf,
  stridesOf,
  targetWith,
  type Value,
} from '@sinter/core';
import type { CudnnTensor } from '@sinter/native';
import type { Gpu } from '../gpu.js';
import type { Kernel } from '../kernels/index.js';
import { type Strided, stridedOf } from './attention-form.js';
import type { Family } from './candidate.js';
import { type LibraryCall, libraryFamily } from './library.js';
import { type Place, programKernels } from './stages.js';
import { viewOf } from './strides.js';

const TARGET = targetWith(['scores', 'attend']);

/** Kernels that compute `value` from a step's parameters into `place`, with the scratch from `start` on to work in. */
function kernelsOf({ parameters }: Graph, value: Value, specialised: boolean, place: Place, start: number) {
  const places = [...parameters.map((_, i): Place => [i, 0]), place];
  return programKernels({ parameters, outputs: [value] }, TARGET, specialised, places, [parameters.length + 1, start]);
}

export function attentionGradientKernels(body: Graph, specialised: boolean): { kernels: Kernel[]; scratch: number } {
  const { kernels, bytes } = kernelsOf(
    body,
    decomposeFused(body.outputs[0]),
    specialised,
    [body.parameters.length, 0],
    0,
  );
  return { kernels, scratch: bytes };
}

const denseTensorOf = ({ shape, dtype }: Value): CudnnTensor => ({ sizes: shape, strides: stridesOf(shape), dtype });

function wholeOf(value: Value): Strided | undefined {
  const source = behindReshapes(value);
  return source.op.kind === 'parameter' ? { ...denseTensorOf(value), source, offset: 0 } : undefined;
}

function planGradient({ addon, handle }: Gpu, body: Graph, specialised: boolean): LibraryCall {
  const [gradient] = body.outputs;
  const [output, scratch] = [body.parameters.length, body.parameters.length + 1];
  const [tensors, places]: [CudnnTensor[], Place[]] = [[], []];
  const before: Kernel[] = [];
  let [end, staged] = [0, 0];
  // What cuDNN cannot read where it lies is written out first.
  for (const value of [...gradient.inputs.slice(0, 5), logSumExpOf(gradient)]) {
    const view: Strided | undefined =
      tensors.length < 5 ? stridedOf(viewOf(value), value.shape, false) : wholeOf(value);
    tensors.push(view ?? denseTensorOf(value));
    places.push(view ? [body.parameters.indexOf(view.source), 2 * view.offset] : [scratch, end]);
    if (view) continue;
    const place: Place = [scratch, end];
    end += alignUp(byteLengthOf(value));
    const { kernels, bytes } = kernelsOf(body, value, specialised, place, end);
    before.push(...kernels);
    staged = Math.max(staged, end + bytes);
  }
  const [, length, width] = gradient.shape;
  let start = 0;
  const results = gradient.inputs.slice(0, 3).map(({ shape, dtype }) => {
    places.push([output, 2 * start]);
    start += shape[1] * shape[3];
    return { sizes: shape, strides: [length * width, shape[3], width, 1], dtype };
  });
  const { scale, causal } = gradient.op as OpOf<'attentionGradient'>;
  const choices = addon.planCudnnGraph(handle, {
    inputs: tensors,
    operations: [
      {
        kind: 'attentionGradient',
        inputs: [...tensors.keys()],
        outputs: results,
        scale,
        causal: causal ? 'topLeft' : 'none',
      },
    ],
    computeType: 'float32',
    heuristics: ['quick'],
  });
  const [slots, offsets] = [0, 1].map((part) => places.map((place) => place[part]));
  return { choices, slots, offsets, before, staged, scratch };
}

export const cudnnAttentionGradient = (gpu: Gpu, body: Graph, specialised: boolean): Family =>
  libraryFamily(gpu, { engine: 'cuDNN', tries: 2, slowToBuild: true }, () => planGradient(gpu, body, specialised));
