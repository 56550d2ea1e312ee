import * as core from '@sinter/core';
import { checkOptions } from '@sinter/core';
import { checkFlag } from '../arguments.js';
import { recordMany, recordOn } from '../record.js';
import type { Tensor } from '../tensor.js';

/** The options of `sort` and `argsort`. */
export interface SortOptions {
  /** The last by default. */
  readonly axis?: number;
  /** Puts the largest first. */
  readonly descending?: boolean;
}

function orderOf(op: string, x: core.Value, options: SortOptions): core.Value {
  checkOptions(op, options, ['axis', 'descending']);
  const { axis = -1 } = options;
  const order = core.argsort(core.moveAxis(x, axis, -1), checkFlag(op, 'descending', options.descending));
  return core.moveAxis(order, -1, axis);
}

/** The int32 positions that sort each run along an axis. Equal elements keep their order, and NaN is the largest. */
export const argsort = (x: Tensor, options: SortOptions = {}): Tensor =>
  recordOn('argsort', x, (value) => orderOf('argsort', value, options));

/** The elements in the order of `argsort`. */
export const sort = (x: Tensor, options: SortOptions = {}): Tensor =>
  recordOn('sort', x, (value) => core.gatherAlong(value, orderOf('sort', value, options), options.axis ?? -1));

/** The `k` largest elements along an axis, the last by default, largest first, and their int32 positions. */
export function topk(
  x: Tensor,
  k: number,
  options: Pick<SortOptions, 'axis'> = {},
): { values: Tensor; indices: Tensor } {
  checkOptions('topk', options, ['axis']);
  const { axis = -1 } = options;
  const [values, indices] = recordMany('topk', [x], (from) => {
    const top = core.topK(core.moveAxis(from.tensor(x), axis, -1), k);
    return [top.values, top.indices].map((value) => core.moveAxis(value, -1, axis));
  });
  return { values, indices };
}
