import { type Coroutine, describeStep, messageOf, SinterError, type Step } from '@sinter/core';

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
