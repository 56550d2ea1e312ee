import { type Coroutine, describeStep, isOutOfMemory, messageOf, SinterError, type Step } from '@sinter/core';
import type { DeviceContext } from './device-context.js';

/** The error, with the step named in it. */
export function errorAt({ body }: Step, cause: unknown): SinterError {
  const { ops, shapes } = describeStep(body);
  const code = cause instanceof SinterError ? cause.code : 'DEVICE';
  return new SinterError(code, `${ops}: ${messageOf(cause)} (${shapes})`, { cause });
}

/** Names the step in whatever error `work` throws. */
export function* forStep<Result>(step: Step, work: Coroutine<Result>): Coroutine<Result> {
  try {
    return yield* work;
  } catch (cause) {
    throw errorAt(step, cause);
  }
}

const warned = new WeakSet<DeviceContext>();

/** Tuning fails in the background, where no caller hears of it. */
export function warnOfNoTuning(context: DeviceContext, error: unknown): void {
  const expected = isOutOfMemory(error) || (error instanceof SinterError && error.code === 'DEVICE_LOST');
  if (expected || warned.has(context)) return;
  warned.add(context);
  const warning = `A program could not be tuned, and runs on its first guesses: ${messageOf(error)}`;
  process.emitWarning(warning, { code: 'SINTER_NO_TUNING' });
}
