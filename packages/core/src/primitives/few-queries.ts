import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';

/** As many query heads as may share one head of keys. */
const MAX_QUERIES = 16;

/** Whether a value is attention of the kind that a new token has: a few queries, which meet a cache of keys. */
export function hasFewQueries({ op, inputs }: Value): boolean {
  if (op.kind !== 'attend') return false;
  const [, queries, keys] = inputs[0].dims;
  return typeof queries === 'number' && queries <= MAX_QUERIES && (dim.isSymbolic(keys) || keys > queries);
}
