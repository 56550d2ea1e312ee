// One of the several numbers that a case may be judged by, with its goal.

import { figure } from './report/format.js';

export interface Bound {
  readonly relation: 'at least' | 'at most' | 'under';
  readonly value: number;
}

export interface Figure {
  readonly name: string;
  /** Undefined if it could not be taken. */
  readonly value?: number;
  readonly unit: 'x' | 'ms' | '%' | 'MiB' | 'programs';
  readonly goal?: Bound;
  readonly met?: boolean;
  /** What it was computed from, or why it could not be. */
  readonly detail: string;
}

export const atLeast = (value: number): Bound => ({ relation: 'at least', value });
export const atMost = (value: number): Bound => ({ relation: 'at most', value });
export const under = (value: number): Bound => ({ relation: 'under', value });

function holds(value: number, { relation, value: bound }: Bound): boolean {
  return relation === 'at least' ? value >= bound : relation === 'at most' ? value <= bound : value < bound;
}

export function judged({ name, value, unit, goal, detail }: Omit<Figure, 'met'>): Figure {
  return { name, value, unit, goal, met: value === undefined || !goal ? undefined : holds(value, goal), detail };
}

export const mean = (times: readonly number[]): number => times.reduce((sum, time) => sum + time, 0) / times.length;

export const ms = (milliseconds: number): string => `${figure(milliseconds)} ms`;
