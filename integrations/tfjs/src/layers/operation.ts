import { call, SinterError, type Value } from '@sinter/core';
import { engine, type Tensor } from '@tensorflow/tfjs-core';
import { defineKernel, type Inputs, type KernelContext } from '../kernel.js';

type Compute = (inputs: Inputs, context: KernelContext) => Value[];
type Tensors = Readonly<Record<string, Tensor | undefined>>;

const kernels = new Map<string, (inputs: Tensors | readonly Tensor[], attrs: { compute: Compute }) => Tensor[]>();

/** Runs `compute` as a kernel of tfjs's engine, which tracks its results and profiles it under `name`. */
export function runAsKernel(name: string, inputs: Tensors | readonly Tensor[], compute: Compute): Tensor[] {
  let kernel = kernels.get(name);
  if (!kernel) {
    kernel = defineKernel(name, (values, attrs: { compute: Compute }, context) => attrs.compute(values, context));
    kernels.set(name, kernel);
  }
  return kernel(inputs, { compute });
}

/** A layer's mathematics. Each half is traced once for a key and a set of shapes, and recorded as one node. */
export interface Operation {
  readonly name: string;
  /** Names all that the two halves depend on, apart from their inputs. */
  readonly key: string;
  forward(inputs: Inputs): Value[];
  /**
   * The inputs' gradients by name, from those outputs' that have one. It computes again what it needs of the forward
   * half, and the compiler merges the two.
   */
  backward(inputs: Inputs, dys: readonly (Value | undefined)[]): Readonly<Record<string, Value | undefined>>;
}

function present(tensors: Tensors): Record<string, Tensor> {
  const found: Record<string, Tensor> = {};
  for (const name in tensors) if (tensors[name]) found[name] = tensors[name];
  return found;
}

const named = (names: readonly string[], values: readonly Value[]): Inputs =>
  Object.fromEntries(names.map((name, i) => [name, values[i]]));

/** The part of a tape's node that tfjs's backward pass uses. */
interface TapeNode {
  inputs: Record<string, Tensor>;
  saved?: { dispose(): void }[];
  gradient?(dys: (Tensor | null)[]): Record<string, () => Tensor>;
}

/**
 * Runs an operation, with a gradient for `variables` and none for `constants`. A gradient registered in the usual way
 * would get host-made zeros for each unused output, so this completes the tape's node itself.
 */
export function runOperation(operation: Operation, variables: Tensors, constants: Tensors = {}): Tensor[] {
  const differentiated = present(variables);
  const tensors = { ...differentiated, ...present(constants) };
  const names = Object.keys(tensors);
  const key = `${operation.name} ${operation.key} ${names}`;
  let saved: Value[] = [];
  let runtime!: KernelContext['runtime'];
  const outputs = runAsKernel(operation.name, tensors, (inputs, context) => {
    saved = Object.values(inputs);
    runtime = context.runtime;
    return call(key, saved, (values) => operation.forward(named(names, values)));
  });
  if (!engine().isTapeOn()) return outputs;

  const node = engine().state.activeTape.at(-1) as TapeNode;
  for (const value of saved) runtime.hold(value);
  const dispose = (): void => {
    for (const value of saved) runtime.release(value);
  };
  node.inputs = differentiated;
  node.saved = [{ dispose }];
  node.gradient = (dys) => {
    if (engine().isTapeOn()) {
      const cure = "Apply the layer inside the inner function, or turn the setting 'helpers' off";
      throw new SinterError('UNSUPPORTED', `${operation.name}: its gradient cannot be differentiated again. ${cure}`);
    }
    const wanted = Object.keys(differentiated);
    const given = dys.flatMap((dy, output) => (dy ? [output] : []));
    const build = (values: readonly Value[]): Value[] => {
      const dyValues = dys.map((dy, output) => (dy ? values[names.length + given.indexOf(output)] : undefined));
      const gradients = operation.backward(named(names, values), dyValues);
      return wanted.map((name) => gradients[name] as Value);
    };
    const gradients = runAsKernel(
      `${operation.name}Grad`,
      dys.filter((dy) => dy !== null),
      (inputs) => call(`${key} to ${wanted} from ${given}`, [...saved, ...Object.values(inputs)], build),
    );
    const thunks: Record<string, () => Tensor> = {};
    for (const [i, name] of wanted.entries()) thunks[name] = () => gradients[i];
    return thunks;
  };
  return outputs;
}
