import { homedir } from 'node:os';
import { join } from 'node:path';
import { PRECISIONS, type Precision, SinterError } from '@sinter/core';

/** Each setting is also read from a variable: `cacheDir` from `SINTER_CACHE_DIR`, and so on. */
export interface Settings {
  /** `auto` takes the first GPU, or warns and does without. `cuda` fails instead. `cpu` is the reference device. */
  readonly device: 'auto' | 'cpu' | 'cuda' | `cuda:${number}`;
  /** How float32 convolutions and matrix products are computed. */
  readonly precision: Precision;
  /** Makes any fallback to the host's CPU path an error. */
  readonly strict: boolean;
  /** Evaluates each op at once, so that a failure is thrown by the op that caused it. For debugging. */
  readonly eager: boolean;
  /** Lets Sinter run TensorFlow.js's built-in layers and optimisers whole. Without it they run kernel by kernel. */
  readonly helpers: boolean;
  /** Where compiled kernels and tuning choices are kept. */
  readonly cacheDir: string;
  /** Folders to search first for NVIDIA's libraries, separated as in `PATH`. */
  readonly libraryPath: string;
}

interface Definition<T> {
  readonly expects: string;
  readonly initial: () => T;
  readonly parse: (given: unknown) => T | undefined;
}

const word = (given: unknown): string => String(given).trim().toLowerCase();
const SWITCH_WORDS = new Map(Object.entries({ true: true, 1: true, on: true, false: false, 0: false, off: false }));

const flag: Definition<boolean> = {
  expects: 'true or false',
  initial: () => false,
  parse: (given) => SWITCH_WORDS.get(word(given)),
};

const text = (expects: string, initial: () => string): Definition<string> => ({
  expects,
  initial,
  parse: (given) => (typeof given === 'string' ? given : undefined),
});

const DEFINITIONS: { readonly [Name in keyof Settings]: Definition<Settings[Name]> } = {
  device: {
    expects: 'auto, cpu, cuda or cuda:N',
    initial: () => 'auto',
    parse: (given) => (/^(auto|cpu|cuda(:\d+)?)$/.test(word(given)) ? (word(given) as Settings['device']) : undefined),
  },
  precision: {
    expects: `one of ${PRECISIONS.join(', ')}`,
    initial: () => 'tf32',
    parse: (given) => PRECISIONS.find((name) => name === word(given)),
  },
  strict: flag,
  eager: flag,
  helpers: { ...flag, initial: () => true },
  cacheDir: text('a folder', () => join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'sinter')),
  libraryPath: text('a list of folders', () => ''),
};

const NAMES = Object.keys(DEFINITIONS) as (keyof Settings)[];

function parse(name: keyof Settings, given: unknown, label: string = name): unknown {
  const { expects, parse } = DEFINITIONS[name];
  const value = parse(given);
  if (value === undefined)
    throw new SinterError('INVALID_SETTING', `${label} must be ${expects}, not '${String(given)}'`);
  return value;
}

export function settingsFrom(variables: NodeJS.ProcessEnv): Settings {
  const entries = NAMES.map((name) => {
    const variable = `SINTER_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`;
    const given = variables[variable];
    return [name, given?.trim() ? parse(name, given, variable) : DEFINITIONS[name].initial()];
  });
  return Object.fromEntries(entries) as Settings;
}

let current: Settings | undefined;

/** The process's settings. The variables are read at the first call. */
export function settings(): Settings {
  current ??= settingsFrom(process.env);
  return current;
}

/** The process's settings with `changes` checked and applied. Nothing is stored. */
export function settingsWith(changes: Readonly<Partial<Record<keyof Settings, unknown>>>): Settings {
  const entries = Object.entries(changes).flatMap(([name, given]) => {
    if (!Object.hasOwn(DEFINITIONS, name)) {
      throw new SinterError('INVALID_SETTING', `there is no setting '${name}'; the settings are ${NAMES.join(', ')}`);
    }
    return given === undefined ? [] : [[name, parse(name as keyof Settings, given)]];
  });
  return { ...settings(), ...Object.fromEntries(entries) };
}

export function storeSettings(next: Settings): void {
  current = next;
}
