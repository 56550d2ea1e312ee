// What the cases of whole ONNX models share.

import { sizeOf } from '@sinter/core';
import { explain, register } from '@sinter/onnxruntime';
import * as ort from 'onnxruntime-node';
import type { Step } from '../../frontends/frontend.js';
import { Random } from '../../models/random.js';
import type { Context } from '../case.js';

export type Feeds = Readonly<Record<string, ort.Tensor>>;
type Use<Result> = (session: ort.InferenceSession) => Promise<Result>;

async function withSession<Result>(
  model: string | Uint8Array,
  options: ort.InferenceSession.SessionOptions,
  use: Use<Result>,
): Promise<Result> {
  const session = await ort.InferenceSession.create(model as Uint8Array, options);
  return use(session).finally(() => session.release());
}

/** A session's threads spin between runs, so none is left open while something else is timed. */
export const onCpuProvider = <Result>(model: string | Uint8Array, use: Use<Result>): Promise<Result> =>
  withSession(model, { executionProviders: ['cpu'] }, use);

/** Every node must be Sinter's. Outputs that `keepOnDevice` matches stay there. */
export function onSinter<Result>(model: string | Uint8Array, use: Use<Result>, keepOnDevice?: RegExp): Promise<Result> {
  register(ort);
  const provider = { name: 'sinter', strict: true, keepOnDevice };
  return withSession(model, { executionProviders: [provider] }, use);
}

export const stepsOf = (session: ort.InferenceSession, { profile }: Context): Step[] | undefined =>
  profile ? [...explain(session).steps] : undefined;

export async function timed<Result>(work: () => Promise<Result>): Promise<{ result: Result; milliseconds: number }> {
  const start = performance.now();
  const result = await work();
  return { result, milliseconds: performance.now() - start };
}

export const timeOf = async (work: () => Promise<unknown>): Promise<number> => (await timed(work)).milliseconds;

export const longs = (numbers: ArrayLike<number>, dims: readonly number[]): ort.Tensor =>
  new ort.Tensor('int64', BigInt64Array.from(Array.from(numbers, (x) => BigInt(Math.floor(x)))), dims);

/** Tokens that BERT's and GPT-2's vocabularies both have. */
export const seededTokens = (dims: readonly number[], seed: number): ort.Tensor =>
  longs(new Random(seed).array(sizeOf(dims), 0, 30_000), dims);

export const seededFloats = (dims: readonly number[], seed: number): ort.Tensor =>
  new ort.Tensor('float32', new Random(seed).array(sizeOf(dims), -2, 2), dims);

/** Does `work` once, however many cases ask. All the cases of a process share one context. */
export function once<Result>(work: (context: Context) => Promise<Result>): (context: Context) => Promise<Result> {
  let result: Promise<Result> | undefined;
  return (context) => {
    result ??= work(context);
    return result;
  };
}

export const CPU_PROVIDER = 'ONNX Runtime CPU provider';

export const tinyNotes = ({ onGpu }: Context): string[] =>
  onGpu ? [] : ['On the reference device, the models exported from PyTorch are tiny ones of the same design.'];
