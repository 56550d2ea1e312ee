import { homedir } from 'node:os';
import { join } from 'node:path';
import {
  BYTE_SIZE,
  type ByteSize,
  DEBUG_TOPICS,
  DEFAULT_POLICY,
  type DebugTopic,
  type DeviceSettings,
  EMULATIONS,
  type Emulation,
  ENGINE_GRAMMARS,
  type EngineOptions,
  enableDebugTopics,
  type Grammar,
  oneOf,
  type Policy,
  PRECISIONS,
  parseSetting,
  policyOf,
  printable,
  SinterError,
  SWITCH,
  wordOf,
} from '@sinter/core';

/** Each setting is also read from a variable: `cacheDir` from `SINTER_CACHE_DIR`, and so on. */
export interface Settings extends Policy, DeviceSettings {
  /**
   * `auto` takes the first GPU, or warns and does without. `cuda` fails instead. `cpu` is the reference device. A suffix
   * such as `/1` names a further stream on the same device.
   */
  readonly device: 'auto' | `${'cpu' | 'cuda' | `cuda:${number}`}${'' | `/${number}`}`;
  /** Makes any fallback to the host's CPU path an error. */
  readonly strict: boolean;
  /** Evaluates each op at once, so that a failure is thrown by the op that caused it. For debugging. */
  readonly eager: boolean;
  /** Makes a read throw `OVERFLOW`, naming the first node, layer or op whose result left its range. For debugging. */
  readonly checkRange: boolean;
  /** Prints to standard error the graph after each pass, the programs or the generated kernels, as they are made. */
  readonly debug: readonly DebugTopic[];
  /** Lets Sinter run TensorFlow.js's built-in layers and optimisers whole. Without it they run kernel by kernel. */
  readonly helpers: boolean;
  /** Under sinter/register, prints a line for each model: where it runs, and how many nodes stay on the CPU. */
  readonly logModels: boolean;
  /** Where compiled kernels and tuning choices are kept. */
  readonly cacheDir: string;
  /** Folders to search first for NVIDIA's libraries, separated as in `PATH`. */
  readonly libraryPath: string;
  /** Has a GPU act as an older card, or do without something, from when it is opened. For testing. */
  readonly emulate: readonly Emulation[];
}

/** What `configure` takes: any of the settings, with sizes as bytes or as text. */
export interface SettingChanges extends Partial<Omit<Settings, 'memoryLimit' | keyof EngineOptions>>, EngineOptions {
  /** The most memory that Sinter may hold on each GPU, such as `'6GB'`, `'6 GiB'` or `'80%'`. */
  readonly memoryLimit?: ByteSize;
}

const text = (expects: string): Grammar<string> => ({
  expects,
  parse: (given) => (typeof given === 'string' && !given.includes('\0') ? given : undefined),
});

function parseMemoryLimit(given: unknown): Settings['memoryLimit'] | undefined {
  const share = Number(/^([\d.]+)%$/.exec(wordOf(given))?.[1]);
  return share > 0 && share <= 100 ? `${share}%` : BYTE_SIZE.parse(given) || undefined;
}

const GRAMMARS: { readonly [Name in keyof Settings]: Grammar<Settings[Name]> } = {
  device: {
    expects: 'auto, cpu, cuda or cuda:N',
    parse: (given) => /^(auto|(cpu|cuda(:\d+)?)(\/\d+)?)$/.exec(wordOf(given))?.[0] as Settings['device'] | undefined,
  },
  precision: oneOf(PRECISIONS),
  ...ENGINE_GRAMMARS,
  memoryLimit: { expects: "a size above zero, such as '6GB', '6 GiB' or '80%'", parse: parseMemoryLimit },
  allocation: oneOf(['first-use', 'at-once']),
  fusion: SWITCH,
  replay: SWITCH,
  strict: SWITCH,
  eager: SWITCH,
  checkRange: SWITCH,
  debug: DEBUG_TOPICS,
  helpers: SWITCH,
  logModels: SWITCH,
  nvtx: SWITCH,
  cacheDir: text('a folder'),
  libraryPath: text('a list of folders'),
  emulate: EMULATIONS,
};

const NAMES = Object.keys(GRAMMARS) as (keyof Settings)[];

const defaults = (variables: NodeJS.ProcessEnv): Settings => ({
  device: 'auto',
  ...DEFAULT_POLICY,
  memoryLimit: '100%',
  allocation: 'first-use',
  strict: false,
  eager: false,
  checkRange: false,
  debug: [],
  helpers: true,
  logModels: false,
  nvtx: false,
  cacheDir: join(variables.XDG_CACHE_HOME || join(homedir(), '.cache'), 'sinter'),
  libraryPath: '',
  emulate: [],
});

const variableOf = (name: string): string => `SINTER_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`;

/** A warning and not an error, since another program may own the name. The launcher sets `SINTER_JOB`. */
function warnOfStrays(variables: NodeJS.ProcessEnv): void {
  const known = NAMES.map(variableOf);
  const strays = Object.keys(variables).filter(
    (name) => /^sinter_/i.test(name) && ![...known, 'SINTER_JOB'].includes(name),
  );
  if (strays.length === 0) return;
  const warning = `Sinter does not read ${strays.join(' or ')}; its variables are ${known.join(', ')}`;
  process.emitWarning(printable(warning), { code: 'SINTER_UNKNOWN_VARIABLE' });
}

export function settingsFrom(variables: NodeJS.ProcessEnv): Settings {
  warnOfStrays(variables);
  const entries = NAMES.flatMap((name) => {
    const given = variables[variableOf(name)]?.trim();
    return given ? [[name, parseSetting<unknown>(variableOf(name), GRAMMARS[name], given)]] : [];
  });
  return { ...defaults(variables), ...Object.fromEntries(entries) };
}

let current: Settings | undefined;
let policy: Policy | undefined;

/** The process's settings. The variables are read at the first call. */
export function settings(): Settings {
  return current ?? storeSettings(settingsFrom(process.env));
}

/** The process's settings that shape a program. It is the same object until they are changed. */
export function currentPolicy(): Policy {
  policy ??= policyOf(settings());
  return policy;
}

/** The process's settings with `changes` checked and applied. Nothing is stored. */
export function settingsWith(changes: Readonly<Partial<Record<keyof Settings, unknown>>>): Settings {
  if (typeof changes !== 'object' || changes === null) {
    throw new SinterError('INVALID_SETTING', "settings are given as an object, such as { precision: 'fp16' }");
  }
  const entries = Object.entries(changes).flatMap(([name, given]) => {
    if (!Object.hasOwn(GRAMMARS, name)) {
      throw new SinterError('INVALID_SETTING', `there is no setting '${name}'; the settings are ${NAMES.join(', ')}`);
    }
    return given === undefined ? [] : [[name, parseSetting<unknown>(name, GRAMMARS[name as keyof Settings], given)]];
  });
  return { ...settings(), ...Object.fromEntries(entries) };
}

export function storeSettings(next: Settings): Settings {
  current = next;
  policy = undefined;
  enableDebugTopics(next.debug);
  return next;
}
