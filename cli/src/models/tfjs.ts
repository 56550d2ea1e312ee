import type { DType, HostArray } from '@sinter/core';
import type { Runtime } from '@sinter/runtime';
import { explain, warmup } from '@sinter/tfjs';
import * as tf from '@sinter/tfjs/node';
import { type GraphNode, hostNodesOf } from '@sinter/tfjs/takeover';
import type { io } from '@tensorflow/tfjs';
import type { InputSpec, Model, NamedArray, Placement, Run } from './model.js';

type Loaded = tf.LayersModel | tf.GraphModel;

/** A graph model's topology is a list of nodes. Older ones do not state their format. */
async function load(artifacts: io.ModelArtifacts): Promise<Loaded> {
  const { modelTopology, weightSpecs } = artifacts;
  if (!modelTopology) throw new Error('it has weights but no modelTopology');
  if (!weightSpecs) throw new Error('it has no weightsManifest');
  const source = tf.io.fromMemory({
    ...artifacts,
    modelTopology: structuredClone(modelTopology),
    trainingConfig: undefined,
  });
  return 'node' in modelTopology ? tf.loadGraphModel(source) : tf.loadLayersModel(source);
}

function specsOf(model: Loaded): InputSpec[] {
  const names = model instanceof tf.LayersModel ? model.inputNames : [];
  return model.inputs.map(({ name, dtype = 'float32', shape }, i) => ({
    name: names[i] ?? name,
    dtype,
    shape: shape?.map((size) => (size === null || size < 0 ? '' : size)),
  }));
}

const tensorsOf = (inputs: readonly NamedArray[]): tf.Tensor[] =>
  inputs.map(({ data, shape, dtype }) => tf.tensor(data as Float32Array, [...shape], dtype as tf.DataType));

async function predict(model: Loaded, inputs: tf.Tensor[]): Promise<tf.Tensor | tf.Tensor[]> {
  if (model instanceof tf.LayersModel) return model.predictOnBatch(inputs);
  try {
    return model.execute(inputs);
  } catch (error) {
    // Only by refusing does a model tell that it has control flow.
    if (String(error).includes('executeAsync')) return model.executeAsync(inputs);
    throw error;
  }
}

function runOn(model: Loaded): Run {
  const names =
    model instanceof tf.LayersModel ? model.outputs.map(({ sourceLayer }) => sourceLayer.name) : model.outputNodes;
  return async (inputs) => {
    const tensors = tensorsOf(inputs);
    const outputs = [await predict(model, tensors)].flat();
    const read = async (output: tf.Tensor, i: number): Promise<NamedArray[]> => {
      if (output.dtype === 'string') return [];
      const dtype: DType = output.dtype === 'complex64' ? 'float32' : output.dtype;
      return [{ name: names[i], dtype, shape: output.shape, data: (await output.data()) as HostArray }];
    };
    const results = await Promise.all(outputs.map(read));
    tf.dispose([tensors, outputs]);
    return results.flat();
  };
}

function explainLayers(model: tf.LayersModel, inputs: readonly NamedArray[]): Placement {
  const layers = explain(model, tensorsOf(inputs));
  return {
    steps: layers.flatMap(({ name, steps }) => steps.map((step) => ({ part: name, ...step }))),
    onHost: layers.flatMap(({ name, host }) => host.map((op) => ({ op, name }))),
    notes: [
      ...layers.flatMap(({ name, declined }) => (declined ? [`${name} runs kernel by kernel: ${declined}`] : [])),
      'Each layer was sent by itself. In a real run, neighbours are fused.',
    ],
  };
}

async function explainGraph(runtime: Runtime, run: () => Promise<unknown>): Promise<Placement> {
  const before = runtime.stats().fallbacks;
  const { steps } = await runtime.profile(run);
  const fallbacks = Object.entries(runtime.stats().fallbacks).filter(([op, count]) => count !== before[op]);
  return {
    steps: steps.map(({ ops, shapes, engine, detail }) => ({ ops, shapes, engine, detail })),
    onHost: fallbacks.map(([op]) => ({ op })),
    notes: [],
  };
}

/** No built-in layer has a kernel that runs on the host. */
function claimsOf(model: Loaded, { modelTopology }: io.ModelArtifacts): Placement {
  if (model instanceof tf.LayersModel)
    return { steps: [], onHost: [], notes: [`Sinter runs all ${model.layers.length} layers.`] };
  const { node: nodes } = modelTopology as { node: GraphNode[] };
  const onHost = hostNodesOf(nodes);
  return { steps: [], onHost, notes: [`Sinter runs ${nodes.length - onHost.length} of ${nodes.length} nodes.`] };
}

export async function openTfjs(path: string, runtime: Runtime): Promise<Model> {
  const artifacts = await tf.io.fileSystem(path).load();
  const model = await load(artifacts);
  const run = runOn(model);
  return {
    inputs: specsOf(model),
    baseline: "TensorFlow.js's cpu backend",
    run,
    warmup: (inputs) => warmup(() => run(inputs)),
    claims: () => claimsOf(model, artifacts),
    explain: async (inputs) =>
      model instanceof tf.LayersModel ? explainLayers(model, inputs) : explainGraph(runtime, () => run(inputs)),
    async runChecked(inputs) {
      await tf.setBackend('sinter');
      const checked = await load(artifacts);
      return runOn(checked)(inputs).finally(() => checked.dispose());
    },
    cure: 'keepFloat32(layer)',
    async openBaseline() {
      model.dispose();
      await tf.setBackend('cpu');
      // On its first use, the backend would advise installing tfjs-node.
      Object.assign(tf.backend(), { firstUse: false });
      return runOn(await load(artifacts));
    },
  };
}
