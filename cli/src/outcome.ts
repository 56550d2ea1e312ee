// What a command gives back, and how it is shown.

import { messageOf, SinterError, withPrintableMessage } from '@sinter/core';

export interface Outcome {
  /** Printed under `--json`. */
  readonly data: { readonly ok: boolean };
  /** Printed otherwise. */
  readonly lines: readonly string[];
  /** By default 0 if `data.ok`, and otherwise 1. */
  readonly status?: number;
}

/** A failure of the command's own, which the user can put right. */
export class CommandError extends Error {
  constructor(
    readonly code: 'USAGE' | 'MISSING_PACKAGE' | 'BAD_MODEL' | 'BAD_INPUT' | 'DOWNLOAD',
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function outcomeOf<Data extends Outcome['data']>(
  data: Data,
  lines: readonly string[],
): Outcome & { data: Data } {
  return { data, lines };
}

/** A mistake in the command line or a variable has the status 2. */
export function failureOf(error: unknown): Outcome {
  withPrintableMessage(error);
  const { code = 'UNEXPECTED', stack } = (error ?? {}) as NodeJS.ErrnoException;
  const isPlain = error instanceof CommandError || error instanceof SinterError || /^E[A-Z]+$/.test(code);
  const data = { ok: false, error: { code, message: messageOf(error) } };
  const frames = isPlain ? [] : (stack?.replace(data.error.message, '').split('\n').slice(1) ?? []);
  return {
    data,
    lines: [`sinter: ${data.error.message}`, ...frames],
    status: code === 'USAGE' || code === 'INVALID_SETTING' ? 2 : 1,
  };
}

/** Rows with their columns lined up. The last cell of a row may be of any length. */
export function table(rows: readonly (readonly string[])[]): string[] {
  const widths: number[] = [];
  for (const row of rows) {
    for (const [i, cell] of row.slice(0, -1).entries()) widths[i] = Math.max(widths[i] ?? 0, cell.length);
  }
  return rows.map((row) =>
    row
      .map((cell, i) => cell.padEnd(widths[i] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

export const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(bytes < 1e7 ? 1 : 0)} MB`;
