import { BYTE_SIZE, type ByteSize, type Grammar, oneOf, parseSetting, SWITCH } from './setting-values.js';

export const PRECISIONS = ['tf32', 'fp32', 'fp16', 'bf16'] as const;
export type Precision = (typeof PRECISIONS)[number];

export const ALGORITHM_MODES = ['fastest', 'heuristic', 'no-workspace'] as const;

/**
 * `fastest` times the engines once a program is hot. `heuristic` keeps the libraries' first guess. `no-workspace` is
 * `fastest` among the engines that need no scratch memory.
 */
export type AlgorithmMode = (typeof ALGORITHM_MODES)[number];

const DIRECTIONS = ['forward', 'dataGradient', 'filterGradient'] as const;

/**
 * For each direction of a convolution, a mode or an engine. An engine is named as `explain` shows it, or by the start
 * of that name, such as `cuDNN`, `cuBLASLt` or `generated`. What is left out is `fastest`.
 */
export type NamedEngines = { readonly [Direction in (typeof DIRECTIONS)[number]]?: string };

/** How the engine of a step is chosen. */
export interface EnginePolicy {
  /** A mode, or an engine for each direction of a convolution. */
  readonly algorithm: AlgorithmMode | NamedEngines;
  /** The most bytes of scratch memory that a convolution or a matmul may use. */
  readonly workspaceLimit: number;
  /** Gives the same bits in every run and every process, on one kind of GPU with one set of libraries. */
  readonly deterministic: boolean;
  /** Without it, convolutions run on cuBLASLt and generated kernels. */
  readonly cudnn: boolean;
}

/** The engine settings as users give them, for the process, a session or one convolution. */
export interface EngineOptions extends Partial<Omit<EnginePolicy, 'workspaceLimit'>> {
  /** The most scratch memory that a convolution or a matmul may use, such as `'256 MiB'`. */
  readonly workspaceLimit?: ByteSize;
}

/** All the settings that shape a program. It is plain data, and part of the program's key. */
export interface Policy extends EnginePolicy {
  /** How float32 convolutions and matmuls are computed. */
  readonly precision: Precision;
  /** Lets several ops share a kernel. Turn it off only to measure what it gains, or to find a fault. */
  readonly fusion: boolean;
  /** Lets a program that repeats run as a CUDA graph. Turn it off only for the same reasons. */
  readonly replay: boolean;
}

export const DEFAULT_POLICY: Policy = {
  precision: 'tf32',
  algorithm: 'fastest',
  workspaceLimit: 2 ** 30,
  deterministic: false,
  cudnn: true,
  fusion: true,
  replay: true,
};

const POLICY_FIELDS = Object.keys(DEFAULT_POLICY) as (keyof Policy)[];

/** A whole policy, and nothing else, from a precision or from an object that has some of its fields. */
export function policyOf(given: Precision | Partial<Policy>, base = DEFAULT_POLICY): Policy {
  const changes = typeof given === 'string' ? { precision: given } : given;
  const policy: Record<keyof Policy, unknown> = { ...base };
  for (const name of POLICY_FIELDS) policy[name] = changes[name] ?? base[name];
  return policy as Policy;
}

const MODE = oneOf(ALGORITHM_MODES);

/** Reads an object, or the text `forward: cuDNN; filterGradient: generated`. */
function namedEnginesOf(given: unknown): NamedEngines | undefined {
  const pairs = (text: string) => text.split(';').flatMap((part) => (part.trim() ? [part.split(/[:=](.*)/s)] : []));
  const entries = typeof given === 'string' ? pairs(given) : Object.entries(Object(given));
  const engines: [string, string][] = [];
  for (const [name, engine] of entries) {
    const direction = oneOf(DIRECTIONS).parse(name);
    if (direction && engine === undefined && typeof given === 'object') continue;
    if (!direction || typeof engine !== 'string' || !engine.trim()) return undefined;
    engines.push([direction, MODE.parse(engine) ?? engine.trim()]);
  }
  return engines.length > 0 ? Object.fromEntries(engines.sort()) : undefined;
}

export const ENGINE_GRAMMARS: { readonly [Name in keyof EnginePolicy]: Grammar<EnginePolicy[Name]> } = {
  algorithm: {
    expects: `${MODE.expects}, or an engine's name for any of ${DIRECTIONS.join(', ')}`,
    parse: (given) => MODE.parse(given) ?? namedEnginesOf(given),
  },
  workspaceLimit: BYTE_SIZE,
  deterministic: SWITCH,
  cudnn: SWITCH,
};

/** The engine settings that `options` has, checked. Its other fields are passed over. */
export function engineSettingsIn(op: string, options: EngineOptions): Partial<EnginePolicy> {
  const found: Record<string, unknown> = {};
  for (const name in ENGINE_GRAMMARS) {
    const [grammar, given] = [ENGINE_GRAMMARS[name as keyof EnginePolicy], options[name as keyof EnginePolicy]];
    if (given !== undefined) found[name] = parseSetting<unknown>(`${op}: ${name}`, grammar, given);
  }
  return found;
}

/** As `engineSettingsIn`, for an object that must hold nothing else. */
export function engineSettingsOf(label: string, given: unknown): Partial<EnginePolicy> {
  const names = Object.keys(ENGINE_GRAMMARS);
  const isRight = typeof given === 'object' && given && Object.keys(given).every((key) => names.includes(key));
  const grammar = { expects: `an object with any of ${names.join(', ')}`, parse: () => (isRight ? given : undefined) };
  return engineSettingsIn(label, parseSetting<EngineOptions>(label, grammar, given));
}
