import { invalid, SinterError, type StepReport, show } from '@sinter/core';
import type { Runtime } from '@sinter/runtime';
import { dispose, fill, getBackend, keep, type Tensor, tidy } from '@tensorflow/tfjs-core';
import { collectVerdicts } from './layers/helper.js';
import { activeBackend } from './registration.js';
import { whyUnsupported } from './training.js';

/** What ran one layer. */
export interface LayerReport {
  readonly name: string;
  readonly className: string;
  /** The helper that ran the layer. Without one, tfjs's own code ran it on Sinter's kernels. */
  readonly helper?: string;
  /** Why the layer's helper left it to tfjs's own code. */
  readonly declined?: string;
  /** The device's steps. A layer that only reshapes has none. */
  readonly steps: readonly StepReport[];
  /** The kernels that ran on the host's CPU. */
  readonly host: readonly string[];
}

/** The part of a `tf.LayersModel` that `explain` uses. */
export interface ExplainedModel {
  readonly layers: readonly object[];
  readonly inputs: readonly { readonly name: string; readonly shape: (number | null)[]; readonly dtype: string }[];
  predictOnBatch(inputs: Tensor | Tensor[]): unknown;
}

interface Layer {
  readonly name: string;
  readonly layers?: Layer[];
  readonly forwardLayer?: Layer;
  readonly backwardLayer?: Layer;
  readonly stateful: boolean;
  states_?: Tensor[] | null;
  getClassName(): string;
  apply?(...args: unknown[]): unknown;
}

const leavesOf = (layers: readonly Layer[]): Layer[] => layers.flatMap((l) => (l.layers ? leavesOf(l.layers) : [l]));

function zerosFor({ inputs }: ExplainedModel): Tensor[] {
  return inputs.map(({ name, shape: [batch, ...rest], dtype }) => {
    if (rest.includes(null)) {
      invalid('explain', `the input '${name}' has an open size in ${show([batch, ...rest] as number[])}: pass inputs`);
    }
    return fill([batch ?? 1, ...(rest as number[])], 0, dtype as Tensor['dtype']);
  });
}

function observe(runtime: Runtime, layer: Layer, apply: () => void): LayerReport {
  const before = runtime.stats().fallbacks;
  let steps: StepReport[] = [];
  const verdicts = collectVerdicts(() => {
    steps = runtime.explain(apply);
  });
  const after = runtime.stats().fallbacks;
  return {
    name: layer.name,
    className: layer.getClassName(),
    helper: verdicts.find(({ declined }) => declined === undefined)?.helper,
    declined: verdicts.find(({ declined }) => declined !== undefined)?.declined ?? whyUnsupported(),
    steps,
    host: Object.keys(after).filter((kernel) => after[kernel] !== before[kernel]),
  };
}

/** Lends each stateful layer a copy of its states, and gives what puts the originals back. */
function setStatesAside(layers: readonly Layer[]): () => void {
  const directions = layers.flatMap((layer) => [layer, layer.forwardLayer ?? [], layer.backwardLayer ?? []].flat());
  const originals = directions.flatMap((layer) => (layer.states_ ? [{ layer, states: layer.states_ }] : []));
  for (const { layer, states } of originals) layer.states_ = states.map((state) => keep(state.clone()));
  return () => {
    for (const { layer, states } of originals) {
      dispose(layer.states_ as Tensor[]);
      layer.states_ = states;
    }
  };
}

/**
 * Runs a layers model once, and says what ran each layer and why a helper declined. Each layer is sent by itself, so
 * the fusion of neighbouring layers does not show. `inputs` defaults to zeros with a batch of 1.
 */
export function explain(model: ExplainedModel, inputs?: Tensor | Tensor[]): LayerReport[] {
  const runtime = activeBackend()?.runtime;
  if (!runtime) throw new SinterError('UNSUPPORTED', `explain: the backend is '${getBackend()}', not Sinter`);
  if (!Array.isArray(model?.layers)) invalid('explain', 'it takes a layers model');
  const layers = [...new Set(leavesOf(model.layers as Layer[]))];
  const reports: LayerReport[] = [];
  const restoreStates = setStatesAside(layers);
  const ownMethods = layers.map((layer) => Object.getOwnPropertyDescriptor(layer, 'apply'));
  for (const layer of layers) {
    const apply = (layer.apply as NonNullable<Layer['apply']>).bind(layer);
    layer.apply = (...args) => {
      let output: unknown;
      const report = observe(runtime, layer, () => {
        output = apply(...args);
      });
      reports.push(report);
      return output;
    };
  }
  try {
    tidy(() => void model.predictOnBatch(inputs ?? zerosFor(model)));
    return reports;
  } finally {
    for (const [i, layer] of layers.entries()) {
      const own = ownMethods[i];
      if (own) Object.defineProperty(layer, 'apply', own);
      else delete layer.apply;
    }
    restoreStates();
  }
}
