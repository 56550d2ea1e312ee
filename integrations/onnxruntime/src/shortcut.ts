import { setImmediate as nextTurn } from 'node:timers/promises';
import { Lru } from '@sinter/core';
import type { OrtFeed, OrtGraph, OrtModel, OrtTensor } from '@sinter/native';
import { typeCodeOf } from './element-types.js';
import type { Provider } from './provider.js';

const MOST_SIGNATURES = 256;

const signatureOf = (feeds: readonly OrtFeed[]): string =>
  feeds.map(({ tensor }) => `${tensor.type}:${tensor.shape}`).join(';');

/**
 * Runs a model that is one partition without ONNX Runtime, whose only part would be to check the feeds' shapes and call
 * back. That saves two hand-overs between threads. Each set of shapes still goes through it once, to be checked.
 */
export class Shortcut {
  private readonly accepted = new Lru<string, true>(MOST_SIGNATURES);

  private constructor(
    private readonly provider: Provider,
    private readonly partition: Pick<OrtGraph, 'inputs' | 'outputs'>,
  ) {}

  static for(provider: Provider, { inputs, outputs }: OrtModel): Shortcut | undefined {
    const partition = provider.onlyPartition;
    const fed = partition?.inputs.every((name) => inputs.some((input) => input.name === name));
    const whole = outputs.every(({ name }) => partition?.outputs.includes(name));
    return partition && fed && whole ? new Shortcut(provider, partition) : undefined;
  }

  /** Notes that ONNX Runtime has run the model on such feeds. */
  accept(feeds: readonly OrtFeed[]): void {
    if (feeds.every(({ tensor }) => tensor.token !== undefined)) this.accepted.set(signatureOf(feeds), true);
  }

  takes(feeds: readonly OrtFeed[]): boolean {
    return feeds.every(({ tensor }) => tensor.token !== undefined) && this.accepted.get(signatureOf(feeds)) === true;
  }

  /** As a session's `run`: the outputs' tokens are freed as soon as `use` returns. */
  async run<Result>(
    feeds: readonly OrtFeed[],
    names: readonly string[],
    use: (outputs: OrtTensor[]) => Result,
  ): Promise<Result> {
    const { provider, partition } = this;
    const tokens = new Map(feeds.map(({ name, tensor: { type, shape, token } }) => [name, { type, shape, token }]));
    const inputs = partition.inputs.map((name) => tokens.get(name) as OrtTensor);
    // A loop of runs that wait for nothing else must still let the event loop turn.
    await nextTurn();
    const results = await provider.compute({ partition: 0, inputs });
    try {
      const wanted = names.map((name) => results[partition.outputs.indexOf(name)]);
      return use(wanted.map(({ token, shape, dtype }) => ({ type: typeCodeOf(dtype), shape, token })));
    } finally {
      for (const { token } of results) provider.move(token, 0);
    }
  }
}
