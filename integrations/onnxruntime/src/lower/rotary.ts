import {
  add,
  cast,
  type Dim,
  dim,
  expandDims,
  invalid,
  iota,
  narrow,
  reshape,
  rotate,
  show,
  take,
  type Value,
} from '@sinter/core';
import { HEAD_SIZES, joinHeads, splitHeads } from './heads.js';
import type { LoweredNode, Rules } from './node.js';

/** Turns `x`, [batch, heads, length, headDim], by the rows of two tables at `positions`, [batch or 1, length]. */
function rotateAt(x: Value, tables: readonly Value[], positions: Value, interleaved: boolean): Value {
  const [cos, sin] = tables.map((table) => expandDims(take(table, positions, 0), 1));
  return rotate(x, cos, sin, interleaved);
}

/** The positions of `length` tokens, from com.microsoft's `position_ids`: those of each token, or only the first. */
export function positionsOf(ids: Value, length: Dim): Value {
  // [batch, length] of one element is the same either way, and stays so at other sizes.
  const isFirstOnly = ids.numel === 1 || (dim.hint(ids.numel) === 1 && (ids.rank !== 2 || dim.hint(length) !== 1));
  if (isFirstOnly) return add(cast(iota(length), ids.dtype), reshape(ids, [1, 1]));
  if (ids.rank !== 2) invalid('rotate', `position_ids must be one number or [batch, length], not ${show(ids.dims)}`);
  return ids;
}

/** A table may be wider than the pairs that are rotated. */
const cut = (table: Value, width: number): Value => narrow(table, -1, 0, Math.floor(width / 2));

/** ONNX Runtime's providers read the rows of its own operator's tables end to end, however wide the tables are. */
function repacked(table: Value, width: number): Value {
  const dims = [table.dims[0], Math.floor(width / 2)];
  if (dim.equal(table.dims[1], dims[1])) return table;
  return reshape(narrow(reshape(table, [table.numel]), 0, 0, dim.product(dims)), dims);
}

function onHeads(node: LoweredNode, heads: number, turn: (x: Value, width: number) => Value): Value {
  const [given] = node.inputs;
  const x = given.rank === 4 ? given : splitHeads(given, heads);
  const y = turn(x, node.number('rotary_embedding_dim') || x.shape[3]);
  return given.rank === 4 ? y : joinHeads(y);
}

export const ROTARY: Rules = {
  RotaryEmbedding: {
    pins: HEAD_SIZES,
    lower: (node) =>
      onHeads(node, node.number('num_heads', 0), (x, width) => {
        const [cos, sin] = node.inputs.slice(1, 3).map((table) => cut(table, width));
        const [positions, interleaved] = [node.optional(3), node.flag('interleaved')];
        if (positions) return rotateAt(x, [cos, sin], positions, interleaved);
        return rotate(x, expandDims(cos, 1), expandDims(sin, 1), interleaved);
      }),
  },
  'com.microsoft.RotaryEmbedding': {
    pins: HEAD_SIZES,
    except: 'with a packed batch',
    refuse: (node) => node.flag('is_packed_batching') && 'its batch is packed',
    lower(node) {
      const [given, ids, cos, sin] = node.inputs;
      const heads = node.number('num_heads') || (given.rank === 4 ? 0 : given.shape[2] / (2 * cos.shape[1]));
      return onHeads(node, heads, (x, width) =>
        rotateAt(
          x,
          [repacked(cos, width), repacked(sin, width)],
          positionsOf(ids, x.dims[2]),
          node.flag('interleaved'),
        ),
      );
    },
  },
};
