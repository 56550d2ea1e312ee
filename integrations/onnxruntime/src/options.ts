// The options that onnxruntime-node's own binding honours. It never sees ours, so each is checked and passed on here.

import { inspect, types } from 'node:util';
import { type EnginePolicy, engineSettingsOf, SinterError } from '@sinter/core';
import type { OrtRunOptions, OrtSessionOptions } from '@sinter/native';
import type { InferenceSession } from 'onnxruntime-node';
import type { NodeReport } from './placement.js';
import type { NodeFilter } from './programs/node-precision.js';

const OPTIMIZATION_LEVELS = { disabled: 0, basic: 1, extended: 2, layout: 3, all: 99 };
const EXECUTION_MODES = { sequential: 0, parallel: 1 };
const LOG_LEVELS = ['verbose', 'info', 'warning', 'error', 'fatal'];
const WARNING = 2;
const FATAL = 4;

function wrong(name: string, wanted: string, value: unknown): never {
  throw new SinterError('INVALID_SETTING', `${name} must be ${wanted}, not ${inspect(value, { depth: 0 })}`);
}

function unsupported(name: string, why: string): never {
  throw new SinterError('UNSUPPORTED', `The 'sinter' provider does not support ${name}: ${why}`);
}

function wholeNumber(name: string, value: unknown, most: number): number | undefined {
  const fits = typeof value === 'number' && Number.isInteger(value) && value >= 0 && value <= most;
  return value === undefined || fits
    ? (value as number | undefined)
    : wrong(name, `a whole number from 0 to ${most}`, value);
}

const text = (name: string, value: unknown): string | undefined =>
  value === undefined || typeof value === 'string' ? value : wrong(name, 'a string', value);

const flag = (name: string, value: unknown): boolean | undefined =>
  value === undefined || typeof value === 'boolean' ? value : wrong(name, 'true or false', value);

const choice = (name: string, value: string, codes: Record<string, number>): number =>
  Object.hasOwn(codes, value) ? codes[value] : wrong(name, `one of ${Object.keys(codes).join(', ')}`, value);

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === 'object' && value !== null;

/** `{ session: { a: '1' } }` becomes `[['session.a', '1']]`. */
function configEntries(extra: Record<string, unknown>, prefix = ''): [string, string][] {
  return Object.entries(extra).flatMap(([key, value]): [string, string][] => {
    if (isObject(value)) return configEntries(value, `${prefix}${key}.`);
    return [[prefix + key, typeof value === 'string' ? value : wrong(`extra.${prefix}${key}`, 'a string', value)]];
  });
}

function externalFiles(files: unknown): OrtSessionOptions['externalData'] {
  if (!Array.isArray(files)) wrong('externalData', 'an array', files);
  return files.map((file: unknown) => {
    if (isObject(file) && typeof file.path === 'string' && file.data instanceof Uint8Array) {
      return { path: file.path, data: file.data };
    }
    return wrong('each entry of externalData', '{ path: string, data: Uint8Array }', file);
  });
}

function rejectUnsupported(options: InferenceSession.SessionOptions, config: [string, string][]): void {
  if (options.optimizedModelFilePath) {
    unsupported(
      'optimizedModelFilePath',
      "ONNX Runtime cannot save a compiled partition. Save with the 'cpu' provider.",
    );
  }
  if (config.some(([key, value]) => key === 'session.use_env_allocators' && value === '1')) {
    unsupported('extra.session.use_env_allocators', 'each session has an allocator of its own.');
  }
}

const LOCATIONS = { cpu: 0, 'cpu-pinned': 0, 'gpu-buffer': 1 };

/** Which outputs stay on the device. */
export class OutputLocations {
  private readonly all: boolean | undefined;
  private readonly byName = new Map<string, boolean>();

  constructor(
    preferred: InferenceSession.SessionOptions['preferredOutputLocation'],
    private readonly pattern: RegExp | undefined,
    private readonly deferred: RegExp | undefined,
  ) {
    if (deferred !== undefined && !types.isRegExp(deferred)) wrong('computeOnRead', 'a regular expression', deferred);
    if (pattern !== undefined && !types.isRegExp(pattern)) wrong('keepOnDevice', 'a regular expression', pattern);
    const stays = (location: unknown): boolean =>
      choice('preferredOutputLocation', location as string, LOCATIONS) === 1;
    if (isObject(preferred)) this.byName = new Map(Object.entries(preferred).map(([name, at]) => [name, stays(at)]));
    else if (preferred !== undefined) this.all = stays(preferred);
  }

  get keepsAny(): boolean {
    return this.all === true || this.pattern !== undefined || [...this.byName.values()].includes(true);
  }

  /** Whether an output stays. A name that the model lacks is never asked for: transformers.js lists every possible cache. */
  stays(name: string): boolean {
    return this.byName.get(name) ?? this.all ?? (this.pattern !== undefined && name.search(this.pattern) >= 0);
  }

  /** Whether an output is computed only when it is read. */
  isDeferred(name: string): boolean {
    return this.deferred !== undefined && name.search(this.deferred) >= 0 && !this.stays(name);
  }
}

/** The provider option `convolutions`, checked. */
export function enginesOf(convolutions: unknown = {}): Map<string, Partial<EnginePolicy>> {
  if (!isObject(convolutions)) wrong('convolutions', "an object whose keys are nodes' names", convolutions);
  const entries = Object.entries(convolutions);
  return new Map(entries.map(([name, given]) => [name, engineSettingsOf(`convolutions['${name}']`, given)]));
}

/** Settings for a node that the model lacks would otherwise be dropped in silence. */
export function checkEngines(engines: ReadonlyMap<string, unknown>, nodes: readonly NodeReport[]): void {
  const names = nodes.flatMap(({ op, name, provider }) =>
    /^Conv(Transpose)?$/.test(op) && provider === 'sinter' ? name : [],
  );
  const stray = [...engines.keys()].find((name) => !names.includes(name));
  if (stray === undefined) return;
  const known = inspect(names, { maxArrayLength: 8, breakLength: Infinity });
  wrong('each key of convolutions', `the name of a convolution that Sinter runs, one of ${known}`, stray);
}

/** The provider option `keepFloat32`, checked, as a test for each of its entries. */
export function keptNodesOf(given: unknown = []): Map<string | RegExp, NodeFilter> {
  const entries = [given].flat().map((entry): [string | RegExp, NodeFilter] => {
    if (typeof entry === 'string') return [entry, (name) => name === entry];
    if (types.isRegExp(entry)) return [entry, (name) => name.search(entry) >= 0];
    return wrong('keepFloat32', "a node's name, a regular expression, or a list of those", entry);
  });
  return new Map(entries);
}

export function checkKeptNodes(kept: ReadonlyMap<string | RegExp, NodeFilter>, nodes: readonly NodeReport[]): void {
  for (const [entry, matches] of kept) {
    if (!nodes.some(({ name }) => matches(name)))
      wrong('each entry of keepFloat32', 'a match for a node that `explain` lists', entry);
  }
}

/** The severity that `ort.env.logLevel` names. */
export function severityOf(logLevel = 'warning'): number {
  return choice('env.logLevel', logLevel, Object.fromEntries(LOG_LEVELS.map((name, code) => [name, code])));
}

export function sessionOptionsOf(options: InferenceSession.SessionOptions, severity: number): OrtSessionOptions {
  const extra = options.extra ?? {};
  const config = configEntries(isObject(extra) ? extra : wrong('extra', 'an object', extra));
  rejectUnsupported(options, config);
  flag('enableMemPattern', options.enableMemPattern); // Only a hint about speed; it is always off.
  const profiling = flag('enableProfiling', options.enableProfiling);
  return {
    intraOpThreads: wholeNumber('intraOpNumThreads', options.intraOpNumThreads, 2 ** 31 - 1) ?? 0,
    interOpThreads: wholeNumber('interOpNumThreads', options.interOpNumThreads, 2 ** 31 - 1) ?? 0,
    optimizationLevel: choice('graphOptimizationLevel', options.graphOptimizationLevel ?? 'all', OPTIMIZATION_LEVELS),
    executionMode: choice('executionMode', options.executionMode ?? 'sequential', EXECUTION_MODES),
    cpuArena: flag('enableCpuMemArena', options.enableCpuMemArena) ?? true,
    logId: text('logId', options.logId) ?? '',
    // ONNX Runtime warns of every model that two providers share, which `explain` says better. And each error that
    // it would log, with the model's names unescaped, it also throws.
    logSeverity:
      wholeNumber('logSeverityLevel', options.logSeverityLevel, 4) ?? (severity === WARNING ? FATAL : severity),
    profilePrefix: profiling
      ? (text('profileFilePrefix', options.profileFilePrefix) ?? 'onnxruntime_profile_')
      : undefined,
    config,
    externalData: externalFiles(options.externalData ?? []),
  };
}

export function runOptionsOf(options: InferenceSession.RunOptions): OrtRunOptions {
  return {
    tag: text('tag', options.tag) ?? '',
    logSeverity: wholeNumber('logSeverityLevel', options.logSeverityLevel, 4) ?? -1,
  };
}
