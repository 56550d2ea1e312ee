// A checkpoint is a safetensors file whose tensors are named PART.NAME, with the random generators as one more part.

import { invalid, kindOf, messageOf, quoted } from '@sinter/core';
import { currentRuntime } from './device.js';
import { generatorOf } from './random/generator.js';
import type { Header, Reject } from './safetensors/header.js';
import { type FileSource, readFile } from './safetensors/load.js';
import { metadataIn, writeFile } from './safetensors/save.js';
import { dispose } from './scope.js';
import { assignState, namedTensors } from './state.js';
import { isRecord } from './tree.js';
import { Variable } from './variable.js';

/** What a checkpoint holds, by names without dots: modules, optimisers, loss scalers, or single variables. */
export type CheckpointParts = Readonly<Record<string, Variable | { state(): Readonly<Record<string, Variable>> }>>;

/** What a checkpoint keeps beside its tensors. */
export interface CheckpointNotes {
  /** Anything that JSON can hold, such as the epoch. */
  readonly metadata: Readonly<Record<string, unknown>>;
}

const VERSION = '1';
const VERSION_KEY = 'sinter.checkpoint';
const METADATA_KEY = 'sinter.metadata';
const RANDOM = '__random__';

const partOf = (name: string): string => name.split('.', 1)[0];

function variablesOf(op: string, parts: CheckpointParts): [string, Variable][] {
  if (!isRecord(parts)) {
    invalid(op, `it takes parts by name, such as { model, optimizer }, not ${kindOf(parts)}`);
  }
  return Object.entries(parts).flatMap(([part, holder]) => {
    const reject: Reject = (problem) => invalid(op, `the part ${JSON.stringify(part)} ${problem}`);
    if (part.includes('.') || part === RANDOM) reject(`needs a name that has no dot, and is not ${RANDOM}`);
    if (holder instanceof Variable) return [[part, holder]];
    if (typeof holder?.state !== 'function') reject(`must be a variable or have state(), not be ${kindOf(holder)}`);
    return namedTensors(op, holder.state()).map(([name, variable]): [string, Variable] =>
      variable instanceof Variable ? [`${part}.${name}`, variable] : reject(`gives ${name}, which is no variable`),
    );
  });
}

/** They are numbered, not named by device, so that training can resume on another. */
function generatorsFor(variables: readonly [string, Variable][]): [string, Variable][] {
  const runtimes = new Set([...variables.map(([, { own }]) => own.runtime), currentRuntime()]);
  return [...runtimes].map((runtime, i) => [`${RANDOM}.${i}`, generatorOf(runtime)]);
}

/** Rejects what would not come back as it went in, such as a loss of NaN, a tensor or a date. */
function jsonOf(op: string, metadata: object): string {
  function faithful(this: Record<string, unknown>, key: string): unknown {
    const item = this[key];
    const isSimple = item === null || item === undefined || typeof item === 'string' || typeof item === 'boolean';
    if (isSimple || Number.isFinite(item) || Array.isArray(item) || isRecord(item)) return item;
    throw new Error(`${JSON.stringify(key)} is ${quoted(item)}`);
  }
  try {
    return JSON.stringify(metadata, faithful);
  } catch (error) {
    return invalid(op, `JSON cannot hold the metadata: ${messageOf(error)}`);
  }
}

function notesIn({ metadata }: Header, reject: Reject): CheckpointNotes {
  const version = metadata[VERSION_KEY];
  if (version === undefined) reject('it is not a checkpoint; read plain weights with loadSafetensors and loadState');
  if (version !== VERSION) {
    reject(`its format is version ${JSON.stringify(version)}, and this release of Sinter reads "${VERSION}"`);
  }
  let notes: unknown;
  try {
    notes = JSON.parse(String(metadata[METADATA_KEY]));
  } catch (error) {
    reject(`its metadata is not JSON (${messageOf(error)})`);
  }
  if (!isRecord(notes)) reject('its metadata is not a JSON object');
  return { metadata: notes };
}

/**
 * Writes the state of each part, and of `random`, as it is at the call: training may go on while the file is written.
 * The path holds its old contents until the new file is whole and on the disk.
 *
 * @example
 * await sn.saveCheckpoint('run.safetensors', { model, optimizer }, { metadata: { epoch } });
 */
export async function saveCheckpoint(
  path: string | URL,
  parts: CheckpointParts,
  options: Partial<CheckpointNotes> = {},
): Promise<void> {
  const op = 'saveCheckpoint';
  const variables = variablesOf(op, parts);
  const metadata = { [VERSION_KEY]: VERSION, [METADATA_KEY]: jsonOf(op, metadataIn(op, options)) };
  await writeFile(op, path, Object.fromEntries([...variables, ...generatorsFor(variables)]), metadata);
}

/**
 * Restores parts that are built as the saved ones were, bit for bit. If anything does not fit it rejects, and changes
 * nothing. Given every part of the file it restores `random` too; given fewer, as for inference, it reads only those.
 *
 * @example
 * const { metadata } = await sn.loadCheckpoint('run.safetensors', { model, optimizer });
 */
export async function loadCheckpoint(source: FileSource, parts: CheckpointParts): Promise<CheckpointNotes> {
  const op = 'loadCheckpoint';
  const variables = variablesOf(op, parts);
  const targets = new Map(variables);
  let notes: CheckpointNotes | undefined;
  const tensors = await readFile(op, source, (header, reject) => {
    notes = notesIn(header, reject);
    const isWanted = (name: string): boolean => Object.hasOwn(parts, partOf(name));
    const names = new Set(header.entries.map(({ name }) => name));
    if ([...names].every((name) => isWanted(name) || partOf(name) === RANDOM)) {
      const generators = generatorsFor(variables).filter(([name], i) => i === 0 || names.has(name));
      for (const [name, generator] of generators) targets.set(name, generator);
    }
    return header.entries.filter(({ name }) => isWanted(name) || targets.has(name));
  });
  try {
    assignState(op, Object.fromEntries(targets), tensors, { names: false, floats: false });
    return notes as CheckpointNotes;
  } finally {
    dispose(tensors);
  }
}
