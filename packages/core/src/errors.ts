import { printable, withPrintableMessage } from './printable.js';

/** The kind of a `SinterError`, for code that handles it. */
export type ErrorCode =
  | 'INVALID_ARGUMENT'
  | 'INVALID_SETTING'
  | 'INDEX_OUT_OF_RANGE'
  | 'OVERFLOW'
  | 'DISPOSED'
  | 'UNSUPPORTED'
  | 'HOST_VERSION'
  | 'FALLBACK'
  | 'NO_GPU'
  | 'OUT_OF_MEMORY'
  | 'QUEUE_FULL'
  | 'GROUP_FAILED'
  | 'DEVICE'
  | 'DEVICE_LOST';

/** Every error that Sinter raises. `code` is stable; the message is for people, and safe to print whatever it quotes. */
export class SinterError extends Error {
  override readonly name = 'SinterError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(printable(message), options);
    withPrintableMessage(this.cause);
  }
}

/** Rejects an op's arguments. Say what the op wanted and what it got. */
export function invalid(op: string, problem: string): never {
  throw new SinterError('INVALID_ARGUMENT', `${op}: ${problem}`);
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
