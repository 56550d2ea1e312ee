import { type Graph, rewrite } from '../graph.js';
import type { Pads } from '../op.js';
import { pad } from '../primitives/views.js';
import { reachOf } from '../primitives/windows.js';
import * as dim from '../symbolic/dim.js';
import { Value } from '../value.js';

/**
 * Some of cuDNN's engines accept a filter gradient with more padding on one side than the other, and miscompute it.
 * This pass leaves each with even padding, and pads the input itself where the difference matters.
 */
export function evenFilterPads(graph: Graph): Graph {
  return rewrite(graph, (value) => {
    const { op } = value;
    if (op.kind !== 'convFilter') return value;
    const [x, dy] = value.inputs;
    const [pads, extra]: Pads[number][][] = [[], []];
    for (const [i, [before, after]] of op.pads.entries()) {
      const room = dim.add(x.dims[i + 1], 2 * before - reachOf(value.shape[i + 1], op.dilations[i]));
      // Trailing padding matters only through the number of places that it allows.
      const harmless = dim.add(dim.floorDiv(room, op.strides[i]), 1) === dy.dims[i + 1];
      const even = harmless ? before : Math.min(before, after);
      pads.push([even, even]);
      extra.push(harmless ? [0, 0] : [before - even, after - even]);
    }
    return new Value({ ...op, pads }, [pad(x, [[0, 0], ...extra, [0, 0]]), dy], value.dims, value.dtype);
  });
}
