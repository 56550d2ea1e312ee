import type { Timing } from '../timing.js';

/** Three significant digits, and whole numbers from 100 up. */
export const figure = (x: number): string => (x >= 99.95 ? x.toFixed(0) : x.toPrecision(3));

export const ratio = (x: number): string => `${figure(x)}x`;

export const scientific = (x: number): string => x.toExponential(1);

/** One line of a table. A negative width aligns its cell to the left. */
export const lineOf = (cells: readonly string[], widths: readonly number[]): string =>
  cells
    .map((cell, i) => (widths[i] < 0 ? cell.padEnd(-widths[i]) : cell.padStart(widths[i])))
    .join('  ')
    .trimEnd();

/** `aligns` has an `l` or an `r` for each column. */
export function tableOf(rows: readonly (readonly string[])[], aligns: string): string {
  const widths = Array.from(
    aligns,
    (align, i) => (align === 'l' ? -1 : 1) * Math.max(...rows.map((row) => row[i].length)),
  );
  return rows.map((row) => lineOf(row, widths)).join('\n');
}

export const spreadOf = ({ fastest, slowest }: Timing): string => `${figure(fastest)} to ${figure(slowest)}`;

export const mebibytes = (bytes: number): string => `${figure(bytes / 2 ** 20)} MiB`;
