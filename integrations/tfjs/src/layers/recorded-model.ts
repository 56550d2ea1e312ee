// tfjs spends longer walking a large model's layers than the GPU takes to run them. A model whose inference is a pure
// function of its inputs and weights is walked once for each input shape, and recorded as one node from then on.

import { Lru, type Value } from '@sinter/core';
import { type Recording, settings } from '@sinter/runtime';
import { engine, env, type Tensor, tidy } from '@tensorflow/tfjs-core';
import type { SinterBackend } from '../backend.js';
import { enginesKey } from '../engines.js';
import { exactClassOf, type Weight } from './classes.js';
import { runAsKernel } from './operation.js';

/** The built-in layers that keep no state and, in inference, draw no random numbers. */
const PURE_CLASSES = new Set(
  `Activation Add AlphaDropout Average AveragePooling1D AveragePooling2D AveragePooling3D BatchNormalization Concatenate
  Conv1D Conv2D Conv2DTranspose Conv3D Conv3DTranspose Cropping2D Dense DepthwiseConv2D Dot Dropout ELU Flatten
  GaussianDropout GaussianNoise GlobalAveragePooling1D GlobalAveragePooling2D GlobalMaxPooling1D GlobalMaxPooling2D
  InputLayer LayerNormalization LeakyReLU Maximum MaxPooling1D MaxPooling2D MaxPooling3D Minimum Model Multiply Permute
  PReLU ReLU RepeatVector Rescaling Reshape Resizing SeparableConv2D Sequential Softmax SpatialDropout1D
  ThresholdedReLU UpSampling2D ZeroPadding2D Functional`.split(/\s+/),
);

const MOST_SHAPES = 16;

export interface Network {
  readonly layers?: readonly Network[];
  readonly weights: readonly Weight[];
}

type Predict = (inputs: Tensor[]) => Tensor[];

const partsOf = (network: Network): Network[] => [network, ...(network.layers ?? []).flatMap(partsOf)];

/** A hook or a method of its own may do anything, and must run at every call. */
const isPure = (part: Network): boolean =>
  PURE_CLASSES.has(exactClassOf(part) ?? '') && Object.values(part).every((field) => typeof field !== 'function');

/** A model's recordings, which hold for as long as no field of any of its layers is changed. */
class RecordedModel {
  private readonly parts: readonly Network[];
  private readonly fields: readonly unknown[][];
  private readonly variables: readonly Tensor[];
  private readonly recordings = new Lru<string, Recording | null>(MOST_SHAPES);
  private readonly pure: boolean;

  constructor(network: Network) {
    // The model's own fields change as it is compiled and trained, and none of them bears on what it predicts.
    this.parts = partsOf(network).slice(1);
    this.fields = this.parts.map((part) => Object.values(part));
    this.pure = this.parts.every(isPure);
    this.variables = this.pure ? [...new Set(network.weights.map((weight) => weight.read()))] : [];
  }

  get isCurrent(): boolean {
    return this.parts.every((part, i) => {
      const [now, known] = [Object.values(part), this.fields[i]];
      return now.length === known.length && now.every((field, at) => Object.is(field, known[at]));
    });
  }

  run(backend: SinterBackend, inputs: Tensor[], predict: Predict): Tensor[] {
    if (!this.pure || this.variables.some(({ isDisposed }) => isDisposed)) return predict(inputs);
    const key = inputs.map(({ dtype, shape }) => dtype + shape).join(' ') + enginesKey();
    const recording = this.recordings.obtain(key, () => this.record(backend, inputs, predict) ?? null);
    if (!recording) return predict(inputs);
    return runAsKernel('SinterModel', [...inputs, ...this.variables], (values) => recording(Object.values(values)));
  }

  /** Runs tfjs's own code on stand-ins, with the variables pointing at stand-ins meanwhile. */
  private record(backend: SinterBackend, inputs: Tensor[], predict: Predict): Recording | undefined {
    const { variables } = this;
    const dataIds = variables.map(({ dataId }) => dataId);
    const trace = (standIns: readonly Value[]): Value[] => {
      const outputs: Value[] = [];
      tidy(() => {
        const tensors = standIns.map((value) => engine().makeTensorFromTensorInfo(backend.output(value), backend));
        try {
          for (const [i, variable] of variables.entries()) variable.dataId = tensors[inputs.length + i].dataId;
          outputs.push(...predict(tensors.slice(0, inputs.length)).map((output) => backend.valueFor(output)));
        } finally {
          for (const [i, variable] of variables.entries()) variable.dataId = dataIds[i];
        }
      });
      return outputs;
    };
    try {
      const types = [...inputs, ...variables].map((tensor) => backend.valueFor(tensor));
      return backend.runtime.record(trace, types);
    } catch {
      // Either the model reads a value on the way, or it is given bad input, which tfjs's own code will now report.
      return undefined;
    }
  }
}

const recorded = new WeakMap<Network, RecordedModel>();

/** What `predict(inputs)` gives, which is the network's inference on one batch. */
export function predictRecorded(
  backend: SinterBackend,
  network: Network,
  inputs: Tensor[],
  predict: Predict,
): Tensor[] {
  const { helpers, eager, checkRange } = settings();
  if (!helpers || eager || checkRange || engine().state.profiling || env().getBool('DEBUG')) return predict(inputs);
  let model = recorded.get(network);
  if (!model?.isCurrent) {
    model = new RecordedModel(network);
    recorded.set(network, model);
  }
  return model.run(backend, inputs, predict);
}
