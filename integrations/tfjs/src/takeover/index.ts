// Says where TensorFlow.js's models run, for sinter/register and the command. Nothing here is public.

import { logModel, type NodeCounts, settings } from '@sinter/runtime';
import { GraphModel, getBackend, LayersModel } from '@tensorflow/tfjs';
import { activeBackend } from '../registration.js';
import { type GraphNode, hostNodesOf } from './host-nodes.js';

export { type GraphNode, hostNodesOf };

/** The private fields of a graph model. */
interface Graph {
  readonly modelUrl: unknown;
  readonly artifacts: { readonly modelTopology: { readonly node?: readonly GraphNode[] } };
}

function log(model: string, counts?: NodeCounts): void {
  const backend = activeBackend();
  if (backend) logModel(model, backend.runtime.device.description, counts);
  else logModel(model, `the backend '${getBackend()}'`);
}

/** Calls `listener` when a model first has one of `methods` called. */
function onFirstUse<Model extends object>(
  prototype: Model,
  methods: readonly (keyof Model)[],
  listener: (model: Model) => void,
): void {
  const seen = new WeakSet<Model>();
  for (const method of methods) {
    const stock = prototype[method] as (...args: unknown[]) => unknown;
    prototype[method] = function (this: Model, ...args: unknown[]) {
      if (!seen.has(this)) {
        seen.add(this);
        listener(this);
      }
      return stock.apply(this, args);
    } as Model[keyof Model];
  }
}

function logGraph(model: GraphModel): void {
  const { modelUrl, artifacts } = model as unknown as Graph;
  const nodes = artifacts?.modelTopology.node ?? [];
  const onCpu = hostNodesOf(nodes).map(({ op }) => op);
  log(typeof modelUrl === 'string' ? modelUrl : 'a graph model', { nodes: nodes.length, onCpu });
}

export function logModels(): void {
  if (!settings().logModels) return;
  // Some packages have no model, only ops.
  log('TensorFlow.js');
  onFirstUse(GraphModel.prototype, ['execute', 'executeAsync'], logGraph);
  onFirstUse(
    LayersModel.prototype,
    ['predict', 'predictOnBatch', 'execute', 'evaluate', 'evaluateDataset', 'fit', 'fitDataset', 'trainOnBatch'],
    // No built-in layer has a kernel that runs on the host.
    ({ name, layers }) => log(`the layers model '${name}'`, { nodes: layers.length, onCpu: [] }),
  );
}
