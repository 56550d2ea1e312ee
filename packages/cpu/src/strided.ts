import { type DType, type HostArray, hostArrayOf, type Shape, sizeOf, stridesOf, withRank } from '@sinter/core';

export const allocate = (dtype: DType, length: number): HostArray => hostArrayOf(dtype, length);

/** Where the elements of some shape lie in an array. */
export interface Layout {
  readonly offset: number;
  readonly strides: readonly number[];
}

export const contiguous = (shape: Shape): Layout => ({ offset: 0, strides: stridesOf(shape) });

/** The layout of `shape`, seen as the larger shape that it broadcasts to. */
export function broadcastLayout(shape: Shape, rank: number): Layout {
  const sizes = withRank(shape, rank);
  return { offset: 0, strides: stridesOf(sizes).map((stride, axis) => (sizes[axis] === 1 ? 0 : stride)) };
}

/** Drops axes of size 1, and joins neighbours that every layout steps through evenly, so that rows are long. */
function collapse(shape: Shape, layouts: readonly Layout[]): { sizes: number[]; strides: number[][] } {
  const sizes = [1];
  const strides = layouts.map(() => [0]);
  shape.forEach((size, axis) => {
    if (size === 1) return;
    const last = sizes.length - 1;
    const joins = sizes[last] === 1 || layouts.every((layout, i) => strides[i][last] === layout.strides[axis] * size);
    const at = joins ? last : last + 1;
    sizes[at] = joins ? sizes[last] * size : size;
    for (const [i, layout] of layouts.entries()) strides[i][at] = layout.strides[axis];
  });
  return { sizes, strides };
}

/** Walks `shape` in row-major order. `visit` gets each row's start and step in every layout, and its length. */
export function forEachRow(
  shape: Shape,
  layouts: readonly Layout[],
  visit: (starts: readonly number[], steps: readonly number[], length: number) => void,
): void {
  if (sizeOf(shape) === 0) return;
  const { sizes, strides } = collapse(shape, layouts);
  const length = sizes.pop() as number;
  const steps = strides.map((list) => list.pop() as number);
  const starts = layouts.map(({ offset }) => offset);
  const counters = sizes.map(() => 0);
  for (let axis = 0; axis >= 0; ) {
    visit(starts, steps, length);
    for (axis = sizes.length - 1; axis >= 0; axis--) {
      const wraps = ++counters[axis] === sizes[axis];
      for (let i = 0; i < starts.length; i++) starts[i] += strides[i][axis] * (wraps ? 1 - sizes[axis] : 1);
      if (!wraps) break;
      counters[axis] = 0;
    }
  }
}

export function copy(shape: Shape, source: HostArray, from: Layout, target: HostArray, to: Layout): HostArray {
  forEachRow(shape, [from, to], (starts, steps, length) => {
    for (let i = 0, s = starts[0], t = starts[1]; i < length; i++, s += steps[0], t += steps[1]) target[t] = source[s];
  });
  return target;
}
