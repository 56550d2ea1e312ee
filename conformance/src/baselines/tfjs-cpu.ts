// tfjs's default path on Node. It takes tens of seconds for one image, so it runs one image, in a worker, once.

import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { cpus, hostname } from 'node:os';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import type { HostTensor, Model } from '../models/model.js';
import { CACHE, writeAtomically } from '../paths.js';
import type { Timing } from '../timing.js';

export interface TfjsCpuJob {
  readonly model: Model;
  readonly image: HostTensor;
}

export interface TfjsCpuResult {
  readonly logits: readonly number[];
  readonly time: Timing;
  readonly measuredAt: string;
  /** Whether an earlier run on this machine measured it. */
  readonly cached?: boolean;
}

/** A result that took less than this many milliseconds is not worth keeping. */
const SLOW = 2000;

const WORKER = new URL('./tfjs-cpu-worker.js', import.meta.url);
const SOURCES = [
  './tfjs-cpu-worker.js',
  '../models/tfjs.js',
  '../models/resnet.js',
  '../models/images.js',
  '../models/model.js',
];

/** Covers all that the logits and the time depend on: the data, the code and the machine. */
function keyOf({ model, image }: TfjsCpuJob): string {
  const { version } = createRequire(import.meta.url)('@tensorflow/tfjs/package.json');
  const hash = createHash('sha256');
  hash.update(JSON.stringify([version, process.version, hostname(), cpus()[0]?.model, model.architecture]));
  for (const source of SOURCES) hash.update(readFileSync(new URL(source, import.meta.url)));
  for (const [name, { data }] of model.weights) hash.update(name).update(data);
  return hash.update(image.data).digest('hex');
}

function readKept(path: string): TfjsCpuResult | undefined {
  try {
    return { ...JSON.parse(readFileSync(path, 'utf8')), cached: true };
  } catch {
    return undefined;
  }
}

export async function runTfjsCpu(job: TfjsCpuJob): Promise<TfjsCpuResult> {
  const path = join(CACHE, `tfjs-cpu-${keyOf(job).slice(0, 24)}.json`);
  const kept = readKept(path);
  if (kept) return kept;
  const [result] = (await once(new Worker(WORKER, { workerData: job }), 'message')) as [TfjsCpuResult];
  if (result.time.median > SLOW) writeAtomically(path, JSON.stringify(result));
  return result;
}
