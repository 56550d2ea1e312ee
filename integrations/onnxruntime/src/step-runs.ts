// `session.run` for a decoder's step whose caches are the outputs of the step before.

import type { Value } from '@sinter/core';
import type { OnnxValue, SessionHandler } from 'onnxruntime-node';
import { CacheTensors } from './cache-tensors.js';
import type { DecoderSteps } from './decoder-steps.js';
import { type Executor, releaseAll } from './executor.js';
import type { OutputReader } from './outputs.js';
import { type Ports, Request } from './ports.js';
import type { Caches } from './programs/step-loop.js';
import type { Provider } from './provider.js';
import type { Feed } from './shortcut.js';

type Tensors = Record<string, OnnxValue>;

export class StepRuns {
  /** For each loop, the part of the usual request that is no cache. */
  private readonly requests = new WeakMap<DecoderSteps, Request>();

  /** `placed` takes over a value's hold, and uploads anything else. */
  constructor(
    private readonly parts: { provider: Provider; ports: Ports; executor: Executor; reader: OutputReader },
    private readonly inputNames: readonly string[],
    private readonly placed: (feed: Feed) => Value,
  ) {}

  /** Queues a run that fetches every output, if it is such a step. */
  run(feeds: SessionHandler.FeedsType): Promise<Tensors> | undefined {
    const { provider, ports, executor, reader } = this.parts;
    const first = feeds[executor.latestCacheName ?? ''];
    if (first?.location !== 'gpu-buffer' || ports.usual.wants.each.includes('shape')) return undefined;
    const group = CacheTensors.of(first);
    const known = group?.steps.isOf(provider) && group.areAllIn(feeds, this.inputNames) ? group : undefined;
    const inputs: Feed[] = ports.feedsOf(feeds, known?.steps.others);
    try {
      inputs.forEach((feed, i) => {
        inputs[i] = this.placed(feed);
      });
      const opened = known ?? executor.openSteps(inputs as Value[], ports.usual.wants);
      if (!opened) return undefined;
      if (!known) inputs.push(opened.caches.anchor);
      const { steps, caches } = opened;
      const suits = known ? steps.wants === ports.usual.wants : steps.pairs.every(({ output }) => reader.stays[output]);
      const stepped = suits ? steps.step(caches, inputs as Value[]) : undefined;
      return stepped && this.read(steps, stepped.outputs, stepped.caches);
    } finally {
      releaseAll(provider.runtime, inputs);
    }
  }

  /** The caches' tensors are made while the GPU works. */
  private async read(steps: DecoderSteps, outputs: readonly (Value | undefined)[], caches: Caches): Promise<Tensors> {
    const { provider, ports, reader } = this.parts;
    const { plain, usual } = ports;
    let request = this.requests.get(steps);
    if (!request) {
      request = new Request(
        plain.filter(({ position }) => outputs[position]),
        plain.length,
      );
      this.requests.set(steps, request);
    }
    const reading = provider.limited(() => reader.readAll(request, outputs));
    const { tensors } = new CacheTensors(reader.TensorClass, provider.runtime, steps, caches);
    const all: Record<string, OnnxValue | undefined> = { ...usual.blank };
    for (let i = 0; i < tensors.length; i++) all[plain[steps.pairs[i].output].name] = tensors[i];
    try {
      return Object.assign(all, await reading) as Tensors;
    } catch (error) {
      for (const tensor of tensors) tensor.dispose();
      throw error;
    }
  }
}
