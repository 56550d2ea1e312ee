// The hosts' other back ends, where they are present.

import { fork } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Measurement, PeerTime } from '../cases/case.js';
import { relativeError } from '../parity.js';
import { CACHE } from '../paths.js';
import type { BackendJobs, BackendResult } from './backend-child.js';

const TFJS_NODE = join(CACHE, '../tfjs-node');
const PATIENCE_MILLISECONDS = 300_000;

export interface Backend {
  readonly name: string;
  /** What a job of backend-child.ts calls it. */
  readonly id: string;
  readonly env?: NodeJS.ProcessEnv;
  /** Why it is known to be absent. */
  absent?(): string | false;
}

export const WASM: Backend = { name: 'tfjs wasm', id: 'wasm' };

export const TENSORFLOW: Backend = {
  name: 'tfjs-node',
  id: join(TFJS_NODE, 'node_modules/@tensorflow/tfjs-node'),
  // TensorFlow needs a newer libstdc++ than the system's, which Node would load first.
  env: { LD_LIBRARY_PATH: join(TFJS_NODE, 'conda/lib'), TF_CPP_MIN_LOG_LEVEL: '2' },
  absent: () => !existsSync(TFJS_NODE) && 'node conformance/tfjs-node/build.mjs builds it',
};

export const GPU_PROVIDERS: readonly Backend[] = [
  { name: 'ONNX Runtime WebGPU provider', id: 'webgpu' },
  { name: 'ONNX Runtime CUDA provider', id: 'cuda' },
];

/** A peer's result, or why there is none. */
export type Attempt = { readonly name: string } & (BackendResult | { readonly missing: string });

type Given<Job extends keyof BackendJobs> = Parameters<BackendJobs[Job]> extends [string, ...infer Rest] ? Rest : never;

/** It times the job, so the machine must be quiet. */
export async function attempt<Job extends keyof BackendJobs>(
  { name, id, env, absent }: Backend,
  job: Job,
  ...given: Given<Job>
): Promise<Attempt> {
  const missing = absent?.();
  if (missing) return { name, missing };
  const child = fork(new URL('./backend-child.js', import.meta.url), {
    serialization: 'advanced',
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    env: { ...process.env, ...env },
    timeout: PATIENCE_MILLISECONDS,
  });
  let answer: BackendResult | string | undefined;
  child.on('message', (message) => {
    answer = message as typeof answer;
  });
  child.send({ job, given: [id, ...given] }, () => {});
  const ending = await new Promise((resolve) => {
    child.on('error', resolve).on('close', (status, signal) => resolve(signal ?? `status ${status}`));
  });
  answer ??= `its process ended with ${ending}`;
  return typeof answer === 'string' ? { name, missing: answer.split('\n')[0].slice(0, 200) } : { name, ...answer };
}

/**
 * Compares Sinter's outputs with each peer's, which may cover only their first rows. A peer that did not run gets a
 * note.
 */
export function peersFrom(
  attempts: readonly Attempt[],
  outputs: readonly Float32Array[],
): Required<Pick<Measurement, 'peers' | 'notes'>> {
  const peers = attempts.flatMap((tried): PeerTime[] => {
    if ('missing' in tried) return [];
    const errors = outputs.map((own, i) => relativeError(own.subarray(0, tried.outputs[i].length), tried.outputs[i]));
    return [{ name: tried.name, time: tried.time, error: errors.length > 0 ? Math.max(...errors) : undefined }];
  });
  const notes = attempts.flatMap((tried) => ('missing' in tried ? `${tried.name} did not run: ${tried.missing}` : []));
  return { peers, notes };
}
