import { SinterError } from '@sinter/core';
import { configure, findRuntime, type Runtime, referenceRuntime, whyNoGpu } from '@sinter/runtime';

/** A problem that the user can put right. It is printed without a stack. */
export class UserError extends Error {}

/** Something that a case needs could not be fetched, so the case is skipped. */
export class Unavailable extends UserError {}

const isUsageError = (error: unknown): error is Error =>
  error instanceof Error && String((error as NodeJS.ErrnoException).code).startsWith('ERR_PARSE_ARGS');

/** Runs a command, whose result is the exit status. */
export function runCommand(main: () => Promise<number>): void {
  // If the work never settles and the event loop drains, that is no success.
  process.exitCode = 1;
  main().then(
    (status) => {
      process.exitCode = status;
    },
    (error: unknown) => {
      const isPlain = error instanceof UserError || error instanceof SinterError || isUsageError(error);
      console.error(isPlain ? error.message : error);
      process.exit(2);
    },
  );
}

export interface ChosenDevice {
  readonly runtime: Runtime;
  /** Why the runtime is the reference device's. Undefined on a GPU. */
  readonly noGpu?: string;
}

/** With no GPU, sends all three frontends through the reference device instead of their hosts' own paths. */
export function chooseDevice(): ChosenDevice {
  const runtime = findRuntime() ?? referenceRuntime();
  if (runtime.device.kind === 'cuda') return { runtime };
  configure({ device: 'cpu' });
  return { runtime, noGpu: whyNoGpu() ?? 'SINTER_DEVICE is cpu' };
}
