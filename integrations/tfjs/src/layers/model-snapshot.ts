// All that a layers model's inference reads, so that a recording of it can tell when it is out of date.

import type { Tensor } from '@tensorflow/tfjs-core';
import { exactClassOf } from './classes.js';

/** The built-in layers that keep no state and, in inference, draw no random numbers. */
const PURE_LAYERS = new Set(
  `Activation Add AlphaDropout Average AveragePooling1D AveragePooling2D AveragePooling3D BatchNormalization Concatenate
  Conv1D Conv2D Conv2DTranspose Conv3D Conv3DTranspose Cropping2D Dense DepthwiseConv2D Dot Dropout ELU Flatten
  GaussianDropout GaussianNoise GlobalAveragePooling1D GlobalAveragePooling2D GlobalMaxPooling1D GlobalMaxPooling2D
  InputLayer LayerNormalization LeakyReLU Maximum MaxPooling1D MaxPooling2D MaxPooling3D Minimum Model Multiply Permute
  PReLU ReLU RepeatVector Rescaling Reshape Resizing SeparableConv2D Sequential Softmax SpatialDropout1D
  ThresholdedReLU UpSampling2D ZeroPadding2D Functional`.split(/\s+/),
);

const PURE_ACTIVATIONS = new Set(
  `elu gelu gelu_new hardSigmoid linear logSoftmax mish relu relu6 selu sigmoid softmax softplus softsign swish
  tanh`.split(/\s+/),
);

/** A layer's lists that inference does not read, or reaches by other fields. */
const BOOKKEEPING = /Nodes$|^_|^inputSpec$/;

/** tfjs's `SymbolicTensor`. */
interface Edge {
  readonly sourceLayer: Part;
  readonly inputs?: readonly Edge[];
}

/** A layer, which may be a model in turn. */
interface Part extends Partial<Network> {
  readonly layers?: readonly Part[];
  readonly activation?: object;
}

export interface Network {
  readonly inputs: readonly Edge[];
  readonly outputs: readonly Edge[];
}

/** tfjs's `LayerVariable`, whose `read` would throw once it is disposed. */
interface Weight {
  readonly val: Tensor;
}

const isWeight = (field: unknown): field is Weight => (field as Weight | undefined)?.val !== undefined;

/** A hook or a method of its own may do anything, and must run at every call. */
const isStock = (object: object, classes: ReadonlySet<string>): boolean =>
  classes.has(exactClassOf(object) ?? '') && Object.values(object).every((field) => typeof field !== 'function');

function sameItems(now: readonly unknown[], known: readonly unknown[]): boolean {
  if (now.length !== known.length) return false;
  for (let i = 0; i < now.length; i++) if (!Object.is(now[i], known[i])) return false;
  return true;
}

/** It starts from the outputs, as `predict` does, since they may lead to layers that the model does not list. */
export class ModelSnapshot {
  /** Whether inference is a function of the inputs and `variables` alone. */
  pure = true;
  readonly variables: readonly Tensor[];
  private readonly watched: { read(): readonly unknown[]; readonly known: readonly unknown[] }[] = [];
  private readonly weights = new Set<Weight>();

  constructor(network: Network) {
    // The model's other fields change as it is compiled and trained, and none of them bears on what it predicts.
    this.watch(() => [network.inputs, network.outputs]);
    const [edges, parts] = [new Set<Edge>(), new Set<Part>()];
    const follow = (list: readonly Edge[] = []): void => {
      this.watch(() => list);
      for (const edge of list) edges.add(edge);
    };
    const meet = (part: Part): void => {
      if (parts.size === parts.add(part).size) return;
      this.watchPart(part);
      if (!part.layers) return;
      follow(part.outputs);
      for (const layer of part.layers) meet(layer);
    };
    follow(network.inputs);
    follow(network.outputs);
    for (const edge of edges) {
      this.watch(() => [edge.sourceLayer, edge.inputs]);
      follow(edge.inputs);
      meet(edge.sourceLayer);
    }
    const readAll = (): Tensor[] => [...this.weights].map(({ val }) => val);
    this.watch(readAll);
    this.variables = [...new Set(readAll())];
  }

  get isCurrent(): boolean {
    return this.watched.every(({ read, known }) => sameItems(read(), known));
  }

  private watch(read: () => readonly unknown[]): void {
    this.watched.push({ read, known: [...read()] });
  }

  private watchPart(part: Part): void {
    const { activation } = part;
    this.pure &&= isStock(part, PURE_LAYERS) && (!activation || isStock(activation, PURE_ACTIVATIONS));
    this.watch(() => Object.values(part));
    if (activation) this.watch(() => Object.values(activation));
    for (const [name, field] of Object.entries(part)) {
      if (isWeight(field)) this.weights.add(field);
      else if (!BOOKKEEPING.test(name)) this.watchList(field);
    }
  }

  private watchList(field: unknown): void {
    if (!Array.isArray(field)) return;
    this.watch(() => field);
    for (const item of field) this.watchList(item);
  }
}
