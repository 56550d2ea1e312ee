// The copy of transformers.js that a model comes from, and the parts of it that Sinter relies on.

import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { InferenceSession, Tensor } from 'onnxruntime-node';

/** Each row's tokens so far. */
export type Sequences = bigint[][];

export interface GenerationConfig {
  readonly max_length: number | null;
  readonly do_sample: boolean;
  readonly num_beams: number;
  readonly top_k: number | null;
  readonly top_p: number | null;
  readonly output_attentions: boolean;
  readonly return_dict_in_generate: boolean;
}

export interface GenerateOptions {
  readonly streamer?: { put(tokens: Sequences): void; end(): void } | null;
  readonly past_key_values?: { update?(entries: Record<string, object>): void } | null;
  /** Sinter's own. */
  readonly seed?: number;
}

export type LogitsProcessor = (sequences: Sequences, logits: object) => unknown;

export interface Model {
  readonly can_generate: boolean;
  readonly config: { readonly is_encoder_decoder?: boolean };
  readonly sessions: Readonly<Record<string, InferenceSession | undefined>>;
  generate(options: GenerateOptions): Promise<unknown>;
  forward(inputs: object): Promise<unknown>;
  prepare_inputs_for_generation(sequences: Sequences, inputs: object, config: GenerationConfig): object;
  _update_model_kwargs_for_generation(state: object): object;
  _get_logits_processor(...given: unknown[]): Iterable<LogitsProcessor>;
  _get_stopping_criteria(...given: unknown[]): (sequences: Sequences) => boolean[];
}

/** Its exports. */
export interface Library {
  readonly [name: string]: unknown;
  readonly Tensor: new (...given: [Tensor] | [type: string, data: ArrayLike<unknown>, dims: number[]]) => object;
  /** These two came with version 4. */
  readonly DynamicCache?: new (
    entries: Record<string, object>,
  ) => object;
  readonly random?: { random(): number };
}

const PACKAGE = '@huggingface/transformers';
const KNOWN_MAJORS = ['3', '4'];

/** The prototype with the loop that every model's `generate` ends in. */
export function basePrototypeOf(model: Model): Model | undefined {
  let base: Model | undefined;
  for (let each = Object.getPrototypeOf(model); each; each = Object.getPrototypeOf(each))
    if (Object.hasOwn(each, '_get_logits_processor') && Object.hasOwn(each, 'generate')) base = each;
  return base;
}

/** The file whose code has called `callee`, which is running. */
export function callerOf(callee: (...args: never[]) => unknown): string | undefined {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const trace: { stack?: NodeJS.CallSite[] } = {};
  Object.assign(Error, { prepareStackTrace: (_: Error, sites: NodeJS.CallSite[]) => sites, stackTraceLimit: 1 });
  Error.captureStackTrace(trace, callee);
  const file = trace.stack?.[0]?.getFileName();
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  return file?.startsWith('file:') ? fileURLToPath(file) : (file ?? undefined);
}

/** The file that defines a model's class. A model does not say, but it can be made to call back from there. */
function fileOf(base: Model): string | undefined {
  let file: string | undefined;
  function _forward(): void {
    file = callerOf(_forward);
  }
  Promise.resolve(base.forward.call({ _forward }, {})).catch(() => {});
  return file;
}

export const loadLibrary = async (file: string): Promise<Library> =>
  file.endsWith('.cjs') ? createRequire(file)(file) : import(pathToFileURL(file).href);

export function versionBeside(file: string): string | undefined {
  try {
    const { name, version } = JSON.parse(readFileSync(join(dirname(file), '../package.json'), 'utf8'));
    return name === PACKAGE ? String(version) : undefined;
  } catch {
    return undefined;
  }
}

/** The function that gives the very module that the model's class is from, or else why it cannot be used. */
export function libraryOf(base: Model): (() => Promise<Library>) | string {
  const file = fileOf(base);
  const version = file && versionBeside(file);
  if (!file || !version) return `its version is unknown, as its code is not in the package ${PACKAGE}: is it bundled?`;
  if (!KNOWN_MAJORS.includes(version.split('.')[0]))
    return `it is from ${PACKAGE} ${version}, and Sinter knows versions ${KNOWN_MAJORS.join(' and ')}`;
  return () => loadLibrary(file);
}
