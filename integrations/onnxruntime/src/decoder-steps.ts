import { isOutOfMemory, type Value } from '@sinter/core';
import type { Runtime } from '@sinter/runtime';
import type { Caches } from './programs/step-loop.js';
import type { Provider } from './provider.js';
import type { Selection, Wants } from './selection.js';
import type { Shortcut } from './shortcut.js';

/** A model's caches as a whole, and the way to take its next step on them. Positions are the model's. */
export class DecoderSteps {
  /** Each cache's input and output, and the other inputs. */
  readonly pairs: readonly { readonly input: number; readonly output: number }[];
  readonly others: readonly number[];
  private readonly runtime: Runtime;
  private readonly operands: readonly number[];
  private readonly results: readonly (readonly [output: number, place: number])[];

  private constructor(
    private readonly provider: Provider,
    private readonly shortcut: Shortcut,
    readonly selection: Selection,
    { loop }: Caches,
    inputs: number,
  ) {
    const { route, places } = selection;
    this.runtime = provider.runtime;
    this.pairs = loop.caches.map(({ input, output }) => ({
      input: route.sources[input],
      output: places.indexOf(output),
    }));
    this.others = [...new Array(inputs).keys()].filter((input) => !this.pairs.some((pair) => pair.input === input));
    this.operands = loop.others.map((input) => route.sources[input]);
    this.results = places.flatMap((place, output) =>
      place === undefined || this.pairs.some((pair) => pair.output === output) ? [] : [[output, place] as const],
    );
  }

  /** For the inputs of a step that has its program already. The caller releases the caches' anchor. */
  static open(provider: Provider, shortcut: Shortcut, inputs: readonly Value[], wants: Wants) {
    const selection = shortcut.selectionFor(inputs, wants);
    if (!selection?.isPlain || selection.wants.key !== wants.key) return undefined;
    const caches = selection.partition?.openLoop(selection.operandsOf(inputs));
    return caches && { steps: new DecoderSteps(provider, shortcut, selection, caches, inputs.length), caches };
  }

  isOf(provider: Provider): boolean {
    return provider === this.provider;
  }

  get wants(): Wants {
    return this.selection.wants;
  }

  /**
   * Queues a step. Of `inputs` it reads only the `others`, and among the held outputs it leaves gaps for the caches. It
   * gives nothing if the step needs an ordinary run.
   */
  step(from: Caches, inputs: readonly Value[]): { outputs: (Value | undefined)[]; caches: Caches } | undefined {
    if (this.shortcut.routeFor(inputs) !== this.selection.route) return undefined;
    try {
      const operands = this.operands.map((input) => inputs[input]);
      const stepped = this.runtime.limited(this.provider.target.settings, () => from.loop.step(from, operands));
      if (!stepped) return undefined;
      const outputs: (Value | undefined)[] = [];
      for (const [output, place] of this.results) outputs[output] = stepped.results[place];
      return { outputs, caches: stepped.caches };
    } catch (error) {
      if (isOutOfMemory(error)) return undefined;
      throw error;
    }
  }
}
