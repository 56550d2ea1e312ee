// A long run of `model.fit` that reads no value and never yields must not grow.

import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import type { RuntimeStats } from '@sinter/runtime';
import * as tf from '@tensorflow/tfjs';
import { openSinter, type SinterTfjs } from '../frontends/tfjs-backends.js';
import { type Network, noiseFor } from '../models/training.js';
import type { Case } from './case.js';
import { measureTraining } from './fit-outcome.js';

/**
 * How much each may grow. The JavaScript heap moves a little as V8 optimises code, and the process as allocators
 * take and return pages.
 */
const ALLOWANCES = {
  'compiled programs': 0,
  tensors: 0,
  'device bytes in use': 0,
  'device bytes reserved': 0,
  'heap and buffer bytes': 2 ** 21,
  'other resident bytes': 2 ** 25,
};

type Sample = Record<keyof typeof ALLOWANCES, number>;

const SAMPLES = 10;
const BATCH = 4;
/** Status words pile up on the device and are freed together, so a sample takes the peak of this many steps. */
const PEAK_STEPS = 64;

/** Unlike a plain callback, a subclass is given the step's loss unread. */
class Sampler extends tf.Callback {
  readonly samples: Sample[] = [];
  private readonly recent: RuntimeStats['memory'][] = [];
  private readonly collectGarbage: () => void;

  constructor(
    private readonly sinter: SinterTfjs,
    private readonly from: number,
    private readonly every: number,
  ) {
    super();
    setFlagsFromString('--expose-gc');
    this.collectGarbage = runInNewContext('gc');
  }

  override async onBatchEnd(batch: number): Promise<void> {
    const stats = this.sinter.stats();
    if (!stats) throw new Error('Sinter has no device');
    this.recent[batch % PEAK_STEPS] = stats.memory;
    const since = batch + 1 - this.from;
    if (since < 0 || since % this.every !== 0) return;
    // Buffers that one collection finds dead are counted as freed by the next.
    this.collectGarbage();
    this.collectGarbage();
    const { heapUsed, heapTotal, external, rss } = process.memoryUsage();
    this.samples.push({
      'compiled programs': stats.programsCompiled,
      tensors: tf.memory().numTensors,
      'device bytes in use': Math.max(...this.recent.map(({ used }) => used)),
      'device bytes reserved': Math.max(...this.recent.map(({ reserved }) => reserved)),
      'heap and buffer bytes': heapUsed + external,
      'other resident bytes': rss - heapTotal,
    });
  }
}

/** The most by which each quantity rose above the first sample, and whether all stayed within their allowances. */
function growthOf(samples: readonly Sample[]): { text: string; isFlat: boolean } {
  const rises = (Object.keys(ALLOWANCES) as (keyof Sample)[]).map((name) => {
    const rise = Math.max(...samples.map((sample) => sample[name])) - samples[0][name];
    return { text: `${name} +${rise} (${ALLOWANCES[name]} allowed)`, isFlat: rise <= ALLOWANCES[name] };
  });
  return { text: rises.map(({ text }) => text).join(', '), isFlat: rises.every(({ isFlat }) => isFlat) };
}

export interface Steady extends Pick<Case, 'needsGpu'> {
  readonly network: Network;
  /** Steps before the first sample, for compiling and tuning. */
  readonly warm: number;
  /** Both counts are multiples of ten. */
  readonly steps: number;
}

export function steadyCase({ network, warm, steps, needsGpu }: Steady): Case {
  const name = `steady-${steps}-steps-tfjs-tf32`;
  async function measure() {
    const sampler = new Sampler(await openSinter(), warm, steps / SAMPLES);
    return measureTraining(name, {
      network,
      examples: (model) => noiseFor(model, 10 * BATCH, (warm + steps) / 10),
      options: { batchSize: BATCH, epochs: 1, callbacks: [sampler] },
      checkedRows: BATCH,
      judge() {
        const { text, isFlat } = growthOf(sampler.samples);
        const finding = `at most, in ${sampler.samples.length} samples from step ${warm} to ${warm + steps}: ${text}`;
        return { finding, passed: isFlat && sampler.samples.length === SAMPLES + 1 };
      },
    });
  }
  return { name, precision: 'tf32', needsGpu, prepare: async () => {}, measure };
}
