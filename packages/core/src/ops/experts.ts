// A mixture of experts, in which each token passes through a few of many feed-forward networks.

import { bytesPer } from '../dtype.js';
import { invalid } from '../errors.js';
import { add, and, cast, div, equal, less, lessEqual, mul, or, sub, where, widen } from '../primitives/elementwise.js';
import { gather, scatter } from '../primitives/indexing.js';
import { scan } from '../primitives/reductions.js';
import { full, iota } from '../primitives/sources.js';
import { broadcastTo, concat, reshape } from '../primitives/views.js';
import { axesUpTo, equalDims, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { gatherBatched } from './gathers.js';
import { expandDims, narrow } from './layout.js';
import { matmul } from './matmul.js';
import { argmax, sum } from './statistics.js';

/** One linear layer of every expert. */
export interface ExpertLayer {
  /** [experts, outputs, inputs]. If they are dequantised, it is best to float32: they are rounded once they are chosen. */
  readonly weights: Value;
  /** [experts, outputs]. */
  readonly bias?: Value;
}

export interface Experts {
  /** The layers that read a token. */
  readonly up: readonly ExpertLayer[];
  /** Makes the input of `down` from their outputs, in 32 bits or more. */
  activate(outputs: readonly Value[]): Value;
  readonly down: ExpertLayer;
}

/** Both are [tokens, k]. */
export interface Routes {
  readonly experts: Value;
  readonly weights: Value;
}

/** At most this much is copied or unpacked for one matmul, unless a single matrix is larger. */
const MAX_GATHERED_BYTES = 128 << 20;

const count = (flags: Value, axis: number): Value => sum(cast(flags, 'int32'), [axis]);

/**
 * Each token's `k` experts with the highest `scores`, and their `weights`. Both are [tokens, experts]. Of equals, the
 * later expert wins. Comparing all pairs takes two launches, where a sort would take one for each doubling.
 */
export function chooseExperts(scores: Value, weights: Value, k: number): Routes {
  const total = dim.pin(scores.dims[1]);
  if (!(k >= 1 && k <= total)) invalid('experts', `${k} of ${total} experts cannot be chosen`);
  const [own, other] = [expandDims(scores, 2), expandDims(scores, 1)];
  const isLater = less(expandDims(iota(total), 1), iota(total));
  const ranks = count(or(less(own, other), and(equal(own, other), isLater)), 2);
  const experts = argmax(cast(equal(expandDims(ranks, 1), expandDims(iota(k), 1)), 'int32'), [2]);
  return { experts, weights: gatherBatched(weights, experts, 1, 1) };
}

/** Passes each of `tiles`, [n, rows, width], through the expert that `owners` names for it. */
function applyExperts(tiles: Value, owners: Value, { up, activate, down }: Experts): Value {
  const apply = (x: Value, { weights, bias }: ExpertLayer): Value => {
    const y = widen(matmul(cast(x, tiles.dtype), cast(gather(weights, owners, 0), tiles.dtype), { transposeB: true }));
    return bias ? add(y, cast(expandDims(gather(bias, owners, 0), 1), y.dtype)) : y;
  };
  return apply(activate(up.map((layer) => apply(tiles, layer))), down);
}

/**
 * Groups the routes by expert, in tiles of as many rows as an expert gets on average. However uneven the routing is, an
 * expert has at most one tile that is not full, so twice as many tiles as experts are enough.
 */
function applyInTiles(x: Value, chosen: Value, k: number, experts: Experts): Value {
  const [total] = experts.down.weights.shape;
  const [routes, tiles] = [chosen.numel, 2 * total];
  const rows = dim.ceilDiv(routes, total);
  const isOwn = equal(expandDims(iota(total), 1), chosen);
  const seen = scan('sum', cast(isOwn, 'int32'), 1);
  const needed = div(add(narrow(seen, 1, dim.sub(routes, 1), 1), dim.sub(rows, 1)), rows);
  const ends = scan('sum', needed, 0);
  const slots = sum(where(isOwn, add(mul(sub(ends, needed), rows), sub(seen, 1)), 0), [0]);
  // A slot that no route takes holds the first token, and its result is not read.
  const tokens = reshape(scatter('max', full([dim.mul(tiles, rows)], 0, 'int32'), slots, div(iota(routes), k)), [
    tiles,
    rows,
  ]);
  const owners = count(lessEqual(ends, iota(tiles)), 0);

  const largest = Math.max(...[...experts.up, experts.down].map(({ weights }) => weights.size / total));
  const step = Math.max(1, Math.floor(MAX_GATHERED_BYTES / (largest * bytesPer(x.dtype))));
  const parts = axesUpTo(Math.ceil(tiles / step)).map((i) => {
    const part = (whole: Value): Value => narrow(whole, 0, i * step, Math.min(step, tiles - i * step));
    return applyExperts(gather(x, part(tokens), 0), part(owners), experts);
  });
  return gather(reshape(concat(parts, 0), [dim.mul(tiles, rows), x.dims[1]]), slots, 0);
}

/**
 * The weighted sum of each token's experts, for `x` of [tokens, width]. Few tokens read just the matrices that they chose.
 * Many read twice all matrices, a bounded number at a time.
 */
export function mixExperts(x: Value, routes: Routes, experts: Experts): Value {
  const [[tokens, width], k] = [x.dims, dim.pin(routes.experts.dims[1])];
  const [total, outputs] = experts.down.weights.shape;
  if (x.rank !== 2 || !dim.equal(width, outputs) || !equalDims(routes.experts.dims, [tokens, k]))
    invalid(
      'experts',
      `the tokens ${show(x.dims)} do not fit the routes ${show(routes.experts.dims)} or the experts' width, ${outputs}`,
    );
  if (x.isEmpty) return x;
  const chosen = reshape(routes.experts, [dim.mul(tokens, k)]);
  const byRoute = (): Value => reshape(broadcastTo(expandDims(x, 1), [tokens, k, width]), [chosen.numel, 1, width]);
  const y = dim.atMost(chosen.numel, 2 * total)
    ? applyExperts(byRoute(), chosen, experts)
    : applyInTiles(x, chosen, k, experts);
  return cast(sum(mul(reshape(y, [tokens, k, width]), cast(expandDims(routes.weights, 2), y.dtype)), [1]), x.dtype);
}
