import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { bytesOf, bytesPer, checkOptions, invalid, kindOf, messageOf, SinterError } from '@sinter/core';
import { namedTensors } from '../state.js';
import type { Tensor } from '../tensor.js';
import { activeTrace } from '../trace.js';
import { isRecord } from '../tree.js';
import { formatHeader } from './header.js';
import { replaceFile } from './replace-file.js';

/** The options of `saveSafetensors`. */
export interface SaveOptions {
  /** Text for the file's header. `format` is `pt` unless it is given, which Hugging Face's loaders look for. */
  readonly metadata?: Readonly<Record<string, string>>;
}

/** Saves go one at a time, so that of two to one path the later wins. */
let lastSave: Promise<unknown> = Promise.resolve();

/** The tensors are taken as they are at the call: a hold on each keeps later steps from overwriting it. */
export async function writeFile(
  op: string,
  destination: string | URL,
  tensors: Readonly<Record<string, Tensor>>,
  metadata: Readonly<Record<string, string>>,
): Promise<void> {
  if (activeTrace()) invalid(op, 'a compiled function cannot save; call it outside');
  if (typeof destination !== 'string' && !(destination instanceof URL)) {
    invalid(op, `it takes a path first, not ${kindOf(destination)}`);
  }
  const path = destination instanceof URL ? fileURLToPath(destination) : resolve(destination);
  // With the widest elements first, every tensor is aligned.
  const parts = namedTensors(op, tensors)
    .map(([name, { dtype, shape, own }]) => ({ name, dtype, shape, runtime: own.runtime, value: own.value }))
    .sort((a, b) => bytesPer(b.dtype) - bytesPer(a.dtype));
  const header = formatHeader(parts, { format: 'pt', ...metadata }, (problem) =>
    invalid(op, `cannot write ${path}: ${problem}`),
  );
  async function* contents(): AsyncGenerator<Uint8Array> {
    yield header;
    for (const { runtime } of parts) runtime.flush();
    for (const { runtime, value } of parts) yield bytesOf(await runtime.readAsync(value));
  }

  for (const { runtime, value } of parts) runtime.hold(value);
  const saved = lastSave.then(() => replaceFile(path, contents()));
  lastSave = saved.catch(() => {});
  try {
    await saved;
  } catch (cause) {
    const code = cause instanceof SinterError ? cause.code : 'INVALID_ARGUMENT';
    throw new SinterError(code, `${op}: cannot write ${path}: ${messageOf(cause)}`, { cause });
  } finally {
    for (const { runtime, value } of parts) runtime.release(value);
  }
}

/** The metadata among the options of `op`. */
export function metadataIn<Entry>(
  op: string,
  options: { readonly metadata?: Readonly<Record<string, Entry>> },
): Readonly<Record<string, Entry>> {
  checkOptions(op, options, ['metadata']);
  const { metadata = {} } = options;
  if (isRecord(metadata)) return metadata;
  return invalid(op, `the metadata must be a plain object, not ${kindOf(metadata)}`);
}

/**
 * Writes tensors to a safetensors file, as they are at the call. The path holds its old contents until the new file is
 * whole and on the disk.
 *
 * @example
 * await sn.saveSafetensors('model.safetensors', model.state());
 */
export async function saveSafetensors(
  path: string | URL,
  tensors: Readonly<Record<string, Tensor>>,
  options: SaveOptions = {},
): Promise<void> {
  await writeFile('saveSafetensors', path, tensors, metadataIn('saveSafetensors', options));
}
