// Accelerates the models of transformers.js. A session's caller tells which copy and which build of it is in use.

import { accelerate } from '../generation/accelerate.js';
import { callerOf, loadLibrary, versionBeside } from '../generation/library.js';

const watched = new Map<string, Promise<void>>();

/** Every model's constructor assigns its `sessions`, so a setter hears of each. */
async function watchModels(file: string): Promise<void> {
  const { PreTrainedModel: base } = await loadLibrary(file);
  if (typeof base !== 'function') return;
  Object.defineProperty(base.prototype, 'sessions', {
    configurable: true,
    set(this: object, value: unknown) {
      Object.defineProperty(this, 'sessions', { value, configurable: true, enumerable: true, writable: true });
      // By then the constructor has ended, and the program does not have the model yet.
      if (typeof value === 'object' && value !== null) queueMicrotask(() => accelerate(this));
    },
  });
}

/** If `callee` was called by transformers.js, each model that it makes once this has resolved is accelerated. */
export function accelerateCallerOf(callee: (...args: never[]) => unknown): Promise<void> | undefined {
  const file = callerOf(callee);
  if (!file || !versionBeside(file)) return undefined;
  if (!watched.has(file)) watched.set(file, watchModels(file));
  return watched.get(file);
}
