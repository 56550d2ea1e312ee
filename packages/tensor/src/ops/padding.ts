import * as core from '@sinter/core';
import { invalid, type Pads, quoted, show, type Value } from '@sinter/core';
import { checkChoice, checkCount, checkList, checkScalar } from '../arguments.js';
import { recordOn } from '../record.js';
import type { Tensor } from '../tensor.js';

const MODES = { reflect: 'reflect', edge: 'edge', circular: 'wrap' } as const;

/** Padding with a tensor's own elements: its mirror image without the edge, the edge repeated, or its other end. */
export type PadMode = keyof typeof MODES;

export function padWith(op: string, x: Value, amounts: Pads, fill: number | bigint | PadMode): Value {
  if (typeof fill !== 'string') return core.pad(x, amounts, checkScalar(op, fill, x.dtype));
  const mode = checkChoice(op, 'a mode of padding', fill, Object.keys(MODES) as PadMode[]);
  if (amounts.length !== x.rank || amounts.some((pair) => pair.length !== 2)) {
    invalid(op, `it takes a [before, after] pair for each axis of ${show(x.shape)}, not ${quoted(amounts)}`);
  }
  for (const [axis, pair] of amounts.entries()) {
    const most = { reflect: Math.max(0, x.shape[axis] - 1), edge: Infinity, circular: x.shape[axis] }[mode];
    if (pair.some((amount) => checkCount(op, 'an amount', amount, 0) > most)) {
      invalid(
        op,
        `'${mode}' adds at most ${most} elements to an end of axis ${axis} of ${show(x.shape)}, not ${Math.max(...pair)}`,
      );
    }
  }
  return core.repeatingPad(x, amounts, MODES[mode]);
}

/**
 * Surrounds `x` with a number, or with its own elements: `'reflect'`, `'edge'` or `'circular'`. `amounts` has one
 * `[before, after]` pair for each axis, first axis first.
 */
export const pad = (
  x: Tensor,
  amounts: readonly (readonly [number, number])[],
  fill: number | bigint | PadMode = 0,
): Tensor =>
  recordOn('pad', x, (value) => {
    if (!Array.isArray(amounts))
      invalid('pad', `it takes a [before, after] pair for each axis, not ${quoted(amounts)}`);
    for (const pair of amounts) checkList('pad', 'amounts of an axis', pair);
    return padWith('pad', value, amounts, fill);
  });
