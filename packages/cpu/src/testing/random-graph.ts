import type { DType, Shape, Value } from '@sinter/core';
import * as s from '@sinter/core';
import { type Case, type CaseInput, seeded } from './case.js';

/**
 * A value and what is known of it. Inputs are small whole numbers, so most values are `exact`: every order of summing
 * gives the same bits, and they are safe to compare, sort and round.
 */
interface Item {
  readonly value: Value;
  /** No element is larger in magnitude. */
  readonly bound: number;
  readonly exact: boolean;
}

const MAX_ELEMENTS = 3000;
const MAX_EXACT = 250;
const SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 4, 5, 7, 8, 8];

class Generator {
  private readonly next: () => number;
  private readonly dtype: DType;
  private readonly items: Item[] = [];

  constructor(
    seed: number,
    private readonly makeInput: (input: CaseInput) => Value,
  ) {
    this.next = seeded(seed);
    this.dtype = this.pick(['float32', 'float32', 'float32', 'float32', 'float32', 'float64', 'int32']);
  }

  outputs(maxSteps: number): Value[] {
    const steps = [this.view, this.view, this.unary, this.binary, this.binary, this.reduction, this.contraction];
    const rare = [this.windows, this.indexing, this.join, this.join];
    this.items.push(this.fresh(this.shape()));
    for (let left = 3 + this.below(maxSteps - 2); left > 0; left--) {
      const x = this.chance(0.6) ? this.items[this.items.length - 1] : this.pick(this.items);
      const item = this.pick(this.chance(0.2) ? rare : steps).call(this, x);
      if (item.value.size <= MAX_ELEMENTS && item.value.rank <= 6) this.items.push(this.tamed(item));
    }
    const chosen = this.items.filter((_, i) => i === this.items.length - 1 || this.chance(0.2));
    // An inexact result may cancel to nearly nothing, where a relative error means little.
    return chosen.map(({ value, exact, bound }) => (exact ? value : s.add(value, bound + 1)));
  }

  private below(count: number): number {
    return Math.floor(this.next() * count);
  }

  private chance(probability: number): boolean {
    return this.next() < probability;
  }

  private pick<T>(list: readonly T[]): T {
    return list[this.below(list.length)];
  }

  private shuffled(list: readonly number[]): number[] {
    const rest = [...list];
    return list.map(() => rest.splice(this.below(rest.length), 1)[0]);
  }

  private shape(rank = 1 + this.below(4)): Shape {
    return Array.from({ length: rank }, () => (this.chance(0.01) ? 0 : this.pick(SIZES)));
  }

  private fresh(shape: Shape, weights = 0.3): Item {
    const small = s.sizeOf(shape) <= 4 && this.chance(0.3);
    const role = this.chance(weights) ? 'weight' : small ? 'scalar' : 'input';
    const value = this.makeInput({ shape, dtype: this.dtype, role, values: { from: -3, to: 3, whole: true } });
    return { value, bound: 3, exact: true };
  }

  private tamed(item: Item): Item {
    const { value, bound, exact } = item;
    if (exact) return bound > MAX_EXACT ? { value: s.rem(value, 7), bound: 7, exact } : item;
    return bound > 8 ? { value: s.mul(value, 2 / bound), bound: 2, exact } : item;
  }

  /** A value that broadcasts with `x`: an earlier one if possible, so that values are shared. */
  private partner({ value: x }: Item): Item {
    const fits = ({ value }: Item): boolean =>
      value.shape.every((size, i) => [1, size].includes(x.shape[i + x.rank - value.rank] ?? 1) || size === 1);
    if (this.chance(0.5)) return this.pick(this.items.filter(fits).concat(this.items.filter(fits).slice(-3)));
    const same = this.pick(this.items.filter(({ value }) => value.size === x.size));
    if (this.chance(0.3)) return { ...same, value: s.reshape(same.value, x.shape) };
    if (this.chance(0.2))
      return { value: s.full(this.pick([[], x.shape]), this.below(3), x.dtype), bound: 2, exact: true };
    return this.fresh(x.shape.slice(this.below(x.rank + 1)).map((size) => (this.chance(0.3) ? 1 : size)));
  }

  private view(item: Item): Item {
    const { value: x } = item;
    const axis = this.below(x.rank);
    const cut = (): Value => {
      const [step, start] = [this.pick([1, 1, 2, -1, -2]), this.below(x.shape[axis])];
      const room = Math.ceil((step > 0 ? x.shape[axis] - start : start + 1) / Math.abs(step));
      return s.narrow(x, axis, start, x.size === 0 ? 0 : 1 + this.below(room), step);
    };
    const views = [
      () => s.transpose(x, this.shuffled(s.axesUpTo(x.rank))),
      () => s.transpose(x, this.shuffled(s.axesUpTo(x.rank))),
      () => s.reshape(x, this.shuffled(x.shape)),
      () => s.reshape(x, [s.sizeOf(x.shape.slice(0, axis)), s.sizeOf(x.shape.slice(axis))]),
      () => s.broadcastTo(x, [...this.shape(this.below(2)), ...x.shape.map((n) => (n === 1 ? this.pick(SIZES) : n))]),
      () => s.expandDims(x, axis),
      () => s.squeeze(x),
      ...(x.rank > 0 ? [cut, () => s.padAxis(x, axis, this.below(3), this.below(3), this.below(2))] : []),
    ];
    return { ...item, value: this.pick(views)(), bound: Math.max(item.bound, 1) };
  }

  private unary(item: Item): Item {
    const { value: x, exact } = item;
    if (s.isFloat(x.dtype) && this.chance(0.2)) {
      return { value: this.pick([s.tanh, s.sigmoid, s.erf])(s.mul(x, 0.25)), bound: 1, exact: false };
    }
    const through = (y: Value): Value =>
      s.cast(s.cast(y, this.pick(['float16', 'int16', 'int64', 'float64'])), y.dtype);
    const stepped = exact ? [through, s.sign, (y: Value) => s.rem(y, 5)] : [];
    return { ...item, value: this.pick([s.neg, s.abs, s.relu, s.relu6, ...stepped])(x) };
  }

  private binary(item: Item): Item {
    const partner = this.partner(item);
    const [a, b] = this.chance(0.5) ? [item, partner] : [partner, item];
    const exact = a.exact && b.exact;
    if (this.chance(0.25)) return { value: s.mul(a.value, b.value), bound: a.bound * b.bound, exact };
    const choose = (x: Value, y: Value): Value => s.where(s.less(x, y), s.neg(y), x);
    const op = this.pick([s.add, s.add, s.sub, s.maximum, s.minimum, ...(exact ? [choose] : [])]);
    return { value: op(a.value, b.value), bound: a.bound + b.bound, exact };
  }

  private join(item: Item): Item {
    if (item.value.rank === 0) return item;
    const parts = [item, ...this.items.filter(({ value }) => s.sameShape(value.shape, item.value.shape)).slice(-2)];
    const axis = this.below(item.value.rank);
    parts.splice(this.below(3), 0, this.fresh(item.value.shape.with(axis, this.below(3))));
    return {
      value: s.concat(
        parts.map(({ value }) => value),
        axis,
      ),
      bound: Math.max(...parts.map(({ bound }) => bound)),
      exact: parts.every(({ exact }) => exact),
    };
  }

  private reduction(item: Item): Item {
    const { value: x, bound, exact } = item;
    const axes = s.axesUpTo(x.rank).filter(() => this.chance(0.45));
    const [count, keep] = [s.sizeOf(axes.map((axis) => x.shape[axis])), this.chance(0.6)];
    if (count === 0 || this.chance(0.5)) return { value: s.sum(x, axes, keep), bound: bound * count + 1, exact };
    if (this.chance(0.2) && axes.length > 0) return { value: s.scan('sum', x, axes[0]), bound: bound * count, exact };
    if (!exact || this.chance(0.6)) return { ...item, value: this.pick([s.max, s.min])(x, axes, keep) };
    return { value: s.cast(this.pick([s.argmax, s.argmin])(x, axes, keep), x.dtype), bound: count, exact };
  }

  private indexing(item: Item): Item {
    const { value: x, bound, exact } = item;
    if (x.rank === 0 || x.size === 0) return item;
    const indices = (shape: Shape): Value => s.cast(this.fresh(shape).value, this.pick(['int32', 'int64']));
    if (this.chance(0.5))
      return { ...item, value: s.gather(x, indices(this.shape(this.below(3))), this.below(x.rank)) };
    if (exact && this.chance(0.4)) {
      return { value: s.cast(s.argsort(x, this.chance(0.5)), x.dtype), bound: x.shape[x.rank - 1], exact };
    }
    const base = this.chance(0.5) ? x : this.fresh(x.shape.with(0, 3)).value;
    const value = s.scatter(this.pick(['sum', 'max'] as const), base, indices([x.shape[0]]), x);
    return { value, bound: bound * (x.shape[0] + 1) + 3, exact };
  }

  private sliding(spatial: Shape): { window: Shape; options: s.SlidingOptions } {
    const pads = spatial.map(() => [this.below(2), this.below(3)] as const);
    const dilations = spatial.map(() => this.pick([1, 1, 2]));
    const most = (axis: number): number => Math.ceil((spatial[axis] + pads[axis][0] + pads[axis][1]) / dilations[axis]);
    const window = spatial.map((_, axis) => 1 + this.below(Math.min(3, most(axis))));
    return { window, options: { pads, dilations, strides: spatial.map(() => this.pick([1, 1, 2])) } };
  }

  private windows(item: Item): Item {
    const { value: x, bound, exact } = item;
    if (x.rank < 3 || x.rank > 4) return this.view(item);
    const { window, options } = this.sliding(s.spatialOf(x.shape));
    const windows = s.unfold(x, window, options);
    const value = this.chance(0.5)
      ? s.max(windows, s.windowAxes(window))
      : s.fold(s.abs(windows), s.spatialOf(x.shape), options);
    return { value, bound: bound * s.sizeOf(window), exact };
  }

  /** A contraction, often followed by what might fold or fuse into it. */
  private contraction(item: Item): Item {
    const { value: x } = item;
    if (x.rank === 0) return this.view(item);
    const convolves = x.rank >= 3 && x.rank <= 5 && s.isFloat(x.dtype) && this.chance(0.7);
    const first = convolves && this.chance(0.4);
    const [y, depth] = convolves ? this.convolve(first ? s.toChannelsLast(x) : x) : this.multiply(x);
    let result: Item = {
      value: first ? s.toChannelsFirst(y) : y,
      bound: item.bound * 3 * depth + 1,
      exact: item.exact,
    };
    const channels = first
      ? y.shape.map((_, i) => (i === 0 ? y.shape[y.rank - 1] : 1)).slice(0, -1)
      : y.shape.slice(-1);
    for (let left = result.bound < 1e4 ? this.below(4) : 0; left > 0; left--) {
      if (this.chance(0.15) && y.size <= MAX_ELEMENTS) this.items.push(this.tamed(result));
      const other = this.fresh(this.chance(0.7) ? channels : result.value.shape, 0.7).value;
      const op = this.pick([s.add, s.add, s.sub, s.mul]);
      const value = this.chance(0.7) ? op(result.value, other) : op(other, result.value);
      result = { ...result, value: this.chance(0.3) ? s.relu(value) : value, bound: result.bound * 3 + 3 };
    }
    return result;
  }

  private multiply(x: Value): [Value, number] {
    const transposeA = x.rank > 1 && this.chance(0.3);
    const depth = x.shape[x.rank - (transposeA ? 2 : 1)];
    const [batch, columns] = [this.chance(0.3) ? x.shape.slice(0, -2) : [], this.pick(SIZES)];
    if (this.chance(0.5))
      return [s.matmul(x, this.fresh([...batch, depth, columns], 0.6).value, { transposeA }), depth];
    const { value: w } = this.fresh([...batch, columns, depth], 0.6);
    const transposeB = this.chance(0.5);
    return [s.matmul(x, transposeB ? w : s.moveAxis(w, -1, -2), { transposeA, transposeB }), depth];
  }

  private convolve(x: Value): [Value, number] {
    const channels = x.shape[x.rank - 1];
    const groups = channels > 0 && this.chance(0.3) ? this.pick([channels, 2 - (channels % 2)]) : 1;
    const { window, options: sliding } = this.sliding(s.spatialOf(x.shape));
    const options = { ...sliding, groups };
    const { value: w } = this.fresh([groups * (1 + this.below(4)), ...window, channels / groups], 0.7);
    const y = s.conv(x, w, options);
    if (this.chance(0.8)) return [y, s.sizeOf(w.shape.slice(1))];
    if (this.chance(0.5)) return [s.convFilter(x, this.fresh(y.shape).value, w.shape, options), y.size];
    return [s.add(x, s.convData(this.fresh(y.shape).value, w, x.shape, options)), 3 * w.size + 1];
  }
}

/**
 * A random graph of up to `maxSteps` steps, each a few ops. It is well conditioned in fp32; most of its outputs are
 * exact.
 */
export function randomGraph(seed: number, maxSteps = 24): Case {
  const inputs: CaseInput[] = [];
  new Generator(seed, (input) => {
    inputs.push(input);
    return s.parameter(input, input.role);
  }).outputs(maxSteps);
  const build = (...values: Value[]): Value[] => new Generator(seed, () => values.shift() as Value).outputs(maxSteps);
  return { name: `random graph ${seed}`, inputs, build };
}
