import {
  cast,
  clampProbabilities,
  clampProbabilitiesGradient,
  crossEntropyOfProbabilities,
  crossEntropyOfProbabilitiesGradients,
  equal,
  floor,
  iota,
  reshape,
  sameShape,
  type Value,
} from '@sinter/core';
import { engine, type Tensor } from '@tensorflow/tfjs-core';
import { activeBackend } from '../registration.js';
import { whenRegistered } from './classes.js';
import { whyNoHelper } from './helper.js';
import { type Operation, runOperation } from './operation.js';

type Loss = (target: Tensor, prediction: Tensor) => Tensor;

interface Model {
  readonly loss: unknown;
  readonly outputNames: string[];
  lossFunctions: Loss[];
  compile(options: unknown): void;
}

const epsilon = (): number => engine().backend.epsilon();

const DENSE: Operation = {
  name: 'SinterCrossEntropy',
  key: 'dense',
  forward: ({ target, p }) => [crossEntropyOfProbabilities(target, p, epsilon())],
  backward: ({ target, p }, [dy]) => crossEntropyOfProbabilitiesGradients(dy as Value, target, p, epsilon()),
};

function oneHotLike(p: Value, labels: Value): Value {
  const classes = cast(labels.dtype === 'float32' ? floor(labels) : labels, 'int32');
  return cast(equal(reshape(classes, p.shape.with(-1, 1)), iota(p.shape[p.rank - 1])), p.dtype);
}

const SPARSE: Operation = {
  name: 'SinterCrossEntropy',
  key: 'sparse',
  forward: ({ labels, p }) => DENSE.forward({ target: oneHotLike(p, labels), p: clampProbabilities(p, epsilon()) }),
  backward({ labels, p }, dys) {
    const gradients = DENSE.backward({ target: oneHotLike(p, labels), p: clampProbabilities(p, epsilon()) }, dys);
    return { p: clampProbabilitiesGradient(gradients.p as Value, p, epsilon()) };
  },
};

/** Each gives nothing for targets that it does not take. */
const LOSSES = new Map<unknown, (target: Tensor, p: Tensor) => Tensor | undefined>([
  [
    'categoricalCrossentropy',
    (target, p) =>
      target.dtype === 'float32' && sameShape(target.shape, p.shape)
        ? runOperation(DENSE, { target, p })[0]
        : undefined,
  ],
  [
    'sparseCategoricalCrossentropy',
    (labels, p) => {
      const classes = p.shape[p.rank - 1];
      return classes > 1 && labels.size * classes === p.size ? runOperation(SPARSE, { p }, { labels })[0] : undefined;
    },
  ],
]);

/** `compile` takes one loss, a list, or a table by the outputs' names. */
function lossOf({ loss, outputNames }: Model, output: number): unknown {
  if (Array.isArray(loss)) return loss[output];
  return typeof loss === 'object' ? (loss as Record<string, unknown>)[outputNames[output]] : loss;
}

/**
 * Makes a compiled model's cross-entropy one operation. In tfjs's form it is half the kernels of a small model's step.
 */
export function installLosses(): void {
  whenRegistered<Model>('Model', (prototype) => {
    const { compile } = prototype;
    prototype.compile = function (this: Model, options) {
      compile.call(this, options);
      this.lossFunctions = this.lossFunctions.map((stock, output): Loss => {
        const fused = LOSSES.get(lossOf(this, output));
        if (!fused) return stock;
        return (target, p) =>
          (activeBackend() && p.rank > 0 && !whyNoHelper(p) && fused(target, p)) || stock(target, p);
      });
    };
  });
}
