import { type Graph, inOrder, rewrite } from '../graph.js';
import { narrow } from '../ops/layout.js';
import { reshape } from '../primitives/views.js';
import * as dim from '../symbolic/dim.js';
import type { Dim, Dims } from '../symbolic/shape-env.js';
import { Value } from '../value.js';

/** Along `axis`, which is made of runs of `length`, the `count` elements from `start` of each run. */
interface Window {
  readonly axis: number;
  readonly length: Dim;
  readonly start: Dim;
  readonly count: Dim;
}

const sameWindow = (a: Window | undefined, b: Window | undefined): boolean =>
  a?.axis === b?.axis && a?.length === b?.length && a?.start === b?.start && a?.count === b?.count;

const runsOf = (dims: Dims, { axis, length }: Window): Dim | undefined => dim.exactDiv(dims[axis], length);

const dimsIn = (dims: Dims, window: Window): Dims =>
  dims.with(window.axis, dim.mul(runsOf(dims, window) as Dim, window.count));

function cut(x: Value, window: Window): Value {
  const { axis, length, start, count } = window;
  const runs = reshape(x, x.dims.toSpliced(axis, 1, runsOf(x.dims, window) as Dim, length));
  return reshape(narrow(runs, axis + 1, start, count), dimsIn(x.dims, window));
}

/** The window that a slice takes, if it cuts just one axis. */
function windowOf({ op, inputs: [x], dims }: Value): Window | undefined {
  if (op.kind !== 'slice' || op.steps.some((step) => step !== 1)) return undefined;
  const [axis, another] = [...dims.keys()].filter((each) => dims[each] !== x.dims[each]);
  if (axis === undefined || another !== undefined) return undefined;
  return { axis, length: x.dims[axis], start: op.starts[axis], count: dims[axis] };
}

/** What a window of `value` needs of each input: a window, or all of it. It is absent if the op mixes the window's axis. */
function needsOf({ op, inputs, dims, rank }: Value, window: Window): (Window | undefined)[] | undefined {
  const { axis } = window;
  switch (op.kind) {
    case 'elementwise':
    case 'cast':
    case 'broadcast':
      return inputs.map((input) => {
        const own = axis - rank + input.rank;
        return own < 0 || input.dims[own] === 1 ? undefined : { ...window, axis: own };
      });
    case 'reduce':
      return op.axes.includes(axis) ? undefined : [window];
    case 'slice':
      return dims[axis] === inputs[0].dims[axis] && op.steps[axis] === 1 ? [window] : undefined;
    case 'reshape': {
      const [{ dims: from }] = inputs;
      const inner = dim.product(dims.slice(axis + 1));
      const found = [...from.keys()].find(
        (each) => dim.product(from.slice(each + 1)) === inner && runsOf(from, { ...window, axis: each }) !== undefined,
      );
      return found === undefined ? undefined : [{ ...window, axis: found }];
    }
    case 'matmul':
      return axis === 1 && !op.transposeA && inputs.length === 2 ? [window, undefined] : undefined;
    default:
      return undefined;
  }
}

/** The values of which only one window is ever read, and that can compute it alone. */
function windowsIn(order: readonly Value[], outputs: readonly Value[]): Map<Value, Window> {
  const asked = new Map<Value, Window | undefined>(outputs.map((output) => [output, undefined]));
  const windows = new Map<Value, Window>();
  for (const value of order.toReversed()) {
    const window = asked.get(value);
    const needs = window && needsOf(value, window);
    if (window && needs) windows.set(value, window);
    for (const [i, input] of value.inputs.entries()) {
      const need = needs ? needs[i] : windowOf(value);
      asked.set(input, asked.has(input) && !sameWindow(asked.get(input), need) ? undefined : need);
    }
  }
  return windows;
}

/**
 * Moves a slice of rows above the row-wise work before it, as far as the matmuls whose other rows nothing reads. The
 * logits of a prompt's last position then cost one row of the head, and of the last layer's feed-forward block.
 */
export function hoistSlices(graph: Graph): Graph {
  const order = inOrder(graph.outputs);
  const windows = windowsIn(order, graph.outputs);
  // Other work is fused with its slice, and so computes no more than is read.
  const narrowed = new Set<Value>();
  for (const value of order) {
    const paysOff = value.op.kind === 'matmul' || value.inputs.some((input) => narrowed.has(input));
    if (paysOff && windows.has(value)) narrowed.add(value);
  }
  if (narrowed.size === 0) return graph;

  const parts = new Map<Value, Value>();
  return rewrite(graph, (value, original) => {
    if (!narrowed.has(original)) return parts.get(original.inputs[0]) ?? value;
    const window = windows.get(original) as Window;
    const needs = needsOf(original, window) ?? [];
    const inputs = original.inputs.map((input, i) => {
      const need = needs[i];
      return parts.get(input) ?? (need ? cut(value.inputs[i], need) : value.inputs[i]);
    });
    parts.set(original, new Value(value.op, inputs, dimsIn(value.dims, window), value.dtype));
    return value;
  });
}
