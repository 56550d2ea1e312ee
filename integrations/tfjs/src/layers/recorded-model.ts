// tfjs spends longer walking a large model's layers than the GPU takes to run them. A model whose inference is a pure
// function of its inputs and weights is walked once for each input shape, and recorded as one node from then on.

import { Lru, type Value } from '@sinter/core';
import { type Recording, settings } from '@sinter/runtime';
import { engine, env, type Tensor, tidy } from '@tensorflow/tfjs-core';
import type { SinterBackend } from '../backend.js';
import { enginesKey } from '../engines.js';
import { ModelSnapshot, type Network } from './model-snapshot.js';
import { runAsKernel } from './operation.js';

const MAX_SHAPES = 16;

type Predict = (inputs: Tensor[]) => Tensor[];

/** A model's recordings, which hold for as long as its snapshot is current. */
class RecordedModel {
  private readonly recordings = new Lru<string, Recording | null>(MAX_SHAPES);

  constructor(readonly snapshot: ModelSnapshot) {}

  run(backend: SinterBackend, inputs: Tensor[], predict: Predict): Tensor[] {
    const { pure, variables } = this.snapshot;
    if (!pure || variables.some(({ isDisposed }) => isDisposed)) return predict(inputs);
    const key = inputs.map(({ dtype, shape }) => dtype + shape).join(' ') + enginesKey();
    const recording = this.recordings.obtain(key, () => this.record(backend, inputs, predict) ?? null);
    if (!recording) return predict(inputs);
    return runAsKernel('SinterModel', [...inputs, ...variables], (values) => recording(Object.values(values)));
  }

  /** Runs tfjs's own code on placeholders, with the variables pointing at placeholders meanwhile. */
  private record(backend: SinterBackend, inputs: Tensor[], predict: Predict): Recording | undefined {
    const { variables } = this.snapshot;
    const dataIds = variables.map(({ dataId }) => dataId);
    const trace = (placeholders: readonly Value[]): Value[] => {
      const outputs: Value[] = [];
      tidy(() => {
        const tensors = placeholders.map((value) => engine().makeTensorFromTensorInfo(backend.output(value), backend));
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
  if (!model?.snapshot.isCurrent) {
    model = new RecordedModel(new ModelSnapshot(network));
    recorded.set(network, model);
  }
  return model.run(backend, inputs, predict);
}
