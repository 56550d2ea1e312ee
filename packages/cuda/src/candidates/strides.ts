// A chain of views as an offset and strides, which is how a library can read it without a copy.

import { dim, type Shape, stridesOf, type Value, withRank } from '@sinter/core';

/** `size` elements, `stride` apart. */
interface Run {
  readonly size: number;
  readonly stride: number;
}

/** Where a value's elements lie in `source`. In row-major order they are nested runs, the outermost first. */
export interface View {
  readonly source: Value;
  readonly offset: number;
  readonly runs: readonly Run[];
}

function joined(runs: readonly Run[]): Run[] {
  const result: Run[] = [];
  for (const { size, stride } of runs.filter((run) => run.size > 1)) {
    const outer = result.at(-1)?.stride === size * stride ? result.pop() : undefined;
    result.push({ size: size * (outer?.size ?? 1), stride });
  }
  return result;
}

/** The runs that make up each axis of `shape`. There are none if an axis would end in the middle of a run. */
export function runsByAxis({ runs }: View, shape: Shape): Run[][] | undefined {
  const left = joined(runs);
  const axes = shape.map((): Run[] => []);
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    for (let wanted = shape[axis]; wanted > 1; ) {
      const { size, stride } = left.pop() as Run;
      const taken = Math.min(size, wanted);
      if (size % taken !== 0 || wanted % taken !== 0) return undefined;
      axes[axis].unshift({ size: taken, stride });
      if (taken < size) left.push({ size: size / taken, stride: stride * taken });
      wanted /= taken;
    }
  }
  return axes;
}

/** One stride for each axis of `shape`, if that is enough. An axis of size 1 gets 0. */
export function stridesIn(view: View, shape: Shape): number[] | undefined {
  const axes = runsByAxis(view, shape);
  return axes?.every(({ length }) => length <= 1) ? axes.map(([run]) => run?.stride ?? 0) : undefined;
}

function extended(view: View, value: Value): View | undefined {
  const { op, shape } = value;
  const inner = withRank(value.inputs[0].shape, value.rank);
  const axes = runsByAxis(view, inner);
  if (!axes) return undefined;
  if (op.kind === 'transpose') return { ...view, runs: op.order.flatMap((axis) => axes[axis]) };
  if (op.kind !== 'slice')
    return { ...view, runs: shape.flatMap((size, axis) => (size === inner[axis] ? axes[axis] : { size, stride: 0 })) };
  let { offset } = view;
  for (const [axis, size] of shape.entries()) {
    if (inner[axis] === 1 || (size === inner[axis] && op.steps[axis] === 1)) continue;
    if (axes[axis].length > 1) return undefined;
    const [{ stride }] = axes[axis];
    offset += dim.pin(op.starts[axis]) * stride;
    axes[axis] = [{ size, stride: stride * op.steps[axis] }];
  }
  return { ...view, offset, runs: axes.flat() };
}

/**
 * Follows `value` back through its views for as long as strides can express them. `behind` may name, for any other op,
 * an operand of the same size to carry on with.
 */
export function viewOf(value: Value, behind: (value: Value) => Value | undefined = () => undefined): View {
  const { op, inputs, shape } = value;
  const same = op.kind === 'reshape' ? inputs[0] : behind(value);
  if (same) return viewOf(same, behind);
  const moves = op.kind === 'transpose' || op.kind === 'slice' || op.kind === 'broadcast';
  const view = moves ? extended(viewOf(inputs[0], behind), value) : undefined;
  return view ?? { source: value, offset: 0, runs: stridesOf(shape).map((stride, i) => ({ size: shape[i], stride })) };
}
