// A network is described once, against `Layers`. Each frontend, and the weight generator, gives the layers a meaning.

export interface HostTensor {
  readonly shape: readonly number[];
  readonly data: Float32Array;
}

/** By PyTorch's names, in PyTorch's layouts. */
export type Weights = ReadonlyMap<string, HostTensor>;

/** A square convolution with no bias, padded by half its size. */
export interface Convolution {
  readonly filters: number;
  readonly size: number;
  readonly stride: number;
}

export const EPSILON = 1e-5;

/** `name` is the prefix of a layer's weights. */
export interface Layers<Node> {
  conv(x: Node, name: string, convolution: Convolution): Node;
  /** `endsBranch` marks the last norm before a residual sum, whose scale is small in a trained network. */
  batchNorm(x: Node, name: string, endsBranch?: boolean): Node;
  relu(x: Node): Node;
  add(a: Node, b: Node): Node;
  /** 3 × 3, with stride 2 and padding 1, after a ReLU. */
  maxPool(x: Node): Node;
  globalAveragePool(x: Node): Node;
  linear(x: Node, name: string, outputs: number): Node;
}

export interface Architecture {
  readonly block: 'basic' | 'bottleneck';
  /** How many blocks each stage has. */
  readonly depths: readonly number[];
  /** The channels of the stem. Each stage doubles them. */
  readonly width: number;
  readonly classes: number;
  /** The height and width of an image. */
  readonly side: number;
}

/** Plain data, so that it can be sent to a worker. */
export interface Model {
  readonly architecture: Architecture;
  readonly weights: Weights;
}

export function weightOf({ weights }: Model, name: string): HostTensor {
  const weight = weights.get(name);
  if (!weight) throw new Error(`the model has no weight '${name}'`);
  return weight;
}
