import { setImmediate as nextTurn } from 'node:timers/promises';
import type { OrtFeed, OrtGraph, OrtModel, OrtTensor, OrtValueInfo } from '@sinter/native';
import { typeCodeOf } from './element-types.js';
import type { Provider } from './provider.js';

type Use<Result> = (outputs: OrtTensor[]) => Result;

/** Whether a feed has the rank and the fixed sizes that the model declares. */
function fits({ shape }: OrtTensor<unknown>, { shape: declared }: OrtValueInfo): boolean {
  if (!declared) return true;
  for (let axis = 0; axis < declared.length; axis++) {
    if (typeof declared[axis] === 'number' && declared[axis] !== shape[axis]) return false;
  }
  return declared.length === shape.length;
}

/**
 * Runs a model that is one partition without ONNX Runtime, whose only part would be to check the feeds' shapes and call
 * back. That saves two hand-overs between threads. Feeds that do not fit are left to it, for its error.
 */
export class Shortcut {
  /** Where each of the partition's inputs is among the model's, and each of the model's outputs among its own. */
  private readonly sources: readonly number[];
  private readonly places: ReadonlyMap<string, number>;

  private constructor(
    private readonly provider: Provider,
    private readonly inputs: readonly OrtValueInfo[],
    partition: Pick<OrtGraph, 'inputs' | 'outputs'>,
  ) {
    const positions = new Map(inputs.map(({ name }, i) => [name, i]));
    this.sources = partition.inputs.map((name) => positions.get(name) ?? -1);
    this.places = new Map(partition.outputs.map((name, i) => [name, i]));
  }

  static for(provider: Provider, { inputs, outputs }: OrtModel): Shortcut | undefined {
    const partition = provider.onlyPartition;
    const shortcut = partition && new Shortcut(provider, inputs, partition);
    const isWhole = !shortcut?.sources.includes(-1) && outputs.every(({ name }) => shortcut?.places.has(name));
    return isWhole ? shortcut : undefined;
  }

  /** `feeds` are in the order of the model's inputs. */
  takes(feeds: readonly OrtFeed[]): boolean {
    const areOnDevice = this.sources.every((i) => feeds[i].tensor.token !== undefined);
    return areOnDevice && feeds.every(({ tensor }, i) => fits(tensor, this.inputs[i]));
  }

  /** As a session's `run`: the outputs' tokens are freed as soon as `use` returns. */
  async run<Result>(feeds: readonly OrtFeed[], names: readonly string[], use: Use<Result>): Promise<Result> {
    const result = this.queue(feeds, names, use);
    // A loop of runs that wait for nothing else must still let the event loop turn, and the device is busy by now.
    await Promise.allSettled([result, nextTurn()]);
    return result;
  }

  private async queue<Result>(feeds: readonly OrtFeed[], names: readonly string[], use: Use<Result>): Promise<Result> {
    const { provider, sources, places } = this;
    const inputs = sources.map((i) => feeds[i].tensor).map(({ type, shape, token }) => ({ type, shape, token }));
    const results = await provider.compute({ partition: 0, inputs });
    try {
      const wanted = names.map((name) => results[places.get(name) as number]);
      return use(wanted.map(({ token, shape, dtype }) => ({ type: typeCodeOf(dtype), shape, token })));
    } finally {
      for (const { token } of results) provider.move(token, 0);
    }
  }
}
