import * as dim from '../symbolic/dim.js';
import type { Dims } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';

/** As many query heads as may share one head of keys. */
const MAX_QUERIES = 16;

/** Whether scores, [batch, queries, keys], are of the kind that a new token has: a few queries meet a cache of keys. */
export const areOfFewQueries = ([, queries, keys]: Dims): boolean =>
  typeof queries === 'number' && queries <= MAX_QUERIES && (dim.isSymbolic(keys) || keys > queries);

/** Such attention is computed in float32 with no Tensor Cores, so it serves every precision. */
export const hasFewQueries = ({ op, inputs }: Value): boolean =>
  op.kind === 'attend' && areOfFewQueries(inputs[0].dims);
