// Random graphs that can be built at any sizes and offsets. Inputs are small whole numbers and every step keeps them
// so, which makes the order of a sum irrelevant. Only the heads, which nothing reads, are inexact.

import * as s from '@sinter/core';
import { seeded } from '../../../cpu/src/testing/case.js';

const { dim } = s;
/** The first three numbers of a call are sizes, and the other two are offsets. */
const SIZES = 3;
export const NUMBERS = 5;
const FIXED = [1, 2, 3, 4, 4, 8, 8];
/** The sizes at which choices are made. No value may have more elements than this there. */
const EXAMPLE = [5, 7, 6, 1, 2];
const MAX_ELEMENTS = 2500;

/** Each step is a function of the values so far, the call's numbers, and a maker of inputs. */
class Generator {
  steps = [];
  values = [];

  constructor(seed) {
    this.next = seeded(seed);
    const env = new s.ShapeEnv();
    this.numbers = EXAMPLE.map((example, i) => env.variable(`n${i}`, example, i < SIZES ? 1 : 0));
  }

  below = (count) => Math.floor(this.next() * count);
  chance = (probability) => this.next() < probability;
  pick = (list) => list[this.below(list.length)];

  size() {
    const [which, fixed] = [this.below(SIZES), this.pick(FIXED)];
    return this.chance(0.55) ? (numbers) => numbers[which] : () => fixed;
  }

  offset() {
    const [which, fixed] = [SIZES + this.below(NUMBERS - SIZES), this.below(3)];
    return this.chance(0.7) ? (numbers) => numbers[which] : () => fixed;
  }

  order(rank) {
    const rest = s.axesUpTo(rank);
    return s.axesUpTo(rank).map(() => rest.splice(this.below(rest.length), 1)[0]);
  }

  /** Keeps a step unless its result is too large. */
  add(step) {
    const value = step(this.values, this.numbers, (dims) => s.parameter({ dims, dtype: 'float32' }));
    if (dim.hint(value.numel) > MAX_ELEMENTS || value.rank > 5 || value.rank === 0) return false;
    this.steps.push(step);
    return this.values.push(value) > 0;
  }

  start() {
    const sizes = Array.from({ length: 1 + this.below(3) }, () => this.size());
    sizes.splice(this.below(sizes.length), 0, (numbers) => numbers[0]);
    if (!this.add((_, numbers, input) => input(sizes.map((size) => size(numbers))))) this.start();
  }

  grow(kinds) {
    const at = this.chance(0.7) ? this.values.length - 1 : this.below(this.values.length);
    const x = this.values[at];
    const apply = this.pick(kinds).call(this, x, this.below(x.rank));
    return this.add((values, numbers, input) => apply(values[at], numbers, input, values));
  }

  view(x, axis) {
    const [order, size, start, before, after] = [
      this.order(x.rank),
      this.size(),
      this.offset(),
      this.offset(),
      this.offset(),
    ];
    const [step, fill] = [this.pick([1, 1, 1, 2, -1]), this.below(2)];
    const cut = (y, numbers) => {
      const length = y.dims[axis];
      const from = dim.min(start(numbers), dim.max(dim.sub(length, 1), 0));
      const count = dim.min(dim.ceilDiv(dim.sub(length, from), Math.abs(step)), size(numbers));
      return s.narrow(y, axis, step > 0 ? from : dim.sub(dim.sub(length, 1), from), count, step);
    };
    return this.pick([
      (y) => s.transpose(y, order),
      (y) =>
        s.reshape(
          y,
          order.map((i) => y.dims[i]),
        ),
      (y) => s.reshape(y, [dim.product(y.dims.slice(0, axis)), dim.product(y.dims.slice(axis))]),
      (y, numbers) => s.broadcastTo(s.expandDims(y, axis), y.dims.toSpliced(axis, 0, size(numbers))),
      (y, numbers) => s.padAxis(y, axis, before(numbers), after(numbers), fill),
      (y, numbers, input) => s.concat([y, input(y.dims.with(axis, size(numbers))), s.neg(y)], axis),
      cut,
      cut,
    ]);
  }

  pointwise(x, axis) {
    const op = this.pick([s.add, s.sub, s.mul, s.maximum, (a, b) => s.where(s.less(a, b), a, s.neg(b))]);
    const other = this.pick([...this.values.keys()].filter((i) => s.sameShape(this.values[i].dims, x.dims)));
    const kept = x.dims.map(() => this.chance(0.6));
    const partner = this.pick([
      (_, __, ___, values) => values[other],
      (y, _, input) => input(y.dims.map((size, i) => (kept[i] ? size : 1)).slice(axis)),
      (y) => s.cast(s.reshape(s.iota(y.dims[axis]), y.dims.slice(axis).fill(1, 1)), 'float32'),
      (y) => s.scalarOf(y.dims[axis], 'float32'),
    ]);
    return (y, ...rest) => tamed(op(y, partner(y, ...rest)));
  }

  reduction(x, axis) {
    const axes = [...new Set([axis, this.chance(0.5) ? x.rank - 1 : this.below(x.rank)])];
    const keeps = axes.length === x.rank || this.chance(0.5);
    const highest = (y) => s.maximum(s.max(y, axes, true), -9);
    return this.pick([
      (y) => tamed(s.sum(y, axes, keeps)),
      (y) => tamed(s.sum(y, axes, keeps)),
      (y) => tamed(s.sub(y, highest(y))),
      (y) => tamed(s.scan('sum', y, axis)),
    ]);
  }

  matmul(x) {
    const [columns, transposeB, isBatched] = [this.size(), this.chance(0.5), x.rank > 2 && this.chance(0.5)];
    if (x.rank > 1 && this.chance(0.3)) return (y) => tamed(s.matmul(y, y, { transposeA: !transposeB, transposeB }));
    const hasBias = this.chance(0.5);
    return (y, numbers, input) => {
      const matrix = [y.dims.at(-1), columns(numbers)];
      const right = input(
        [...(isBatched ? y.dims.slice(0, -2) : []), ...(transposeB ? matrix.toReversed() : matrix)],
        !isBatched,
      );
      const product = s.matmul(y, right, { transposeB });
      return tamed(hasBias ? s.maximum(s.add(product, input([columns(numbers)], true)), 0) : product);
    };
  }

  windows(x) {
    const [channels, filters] = [this.pick([1, 3, 4, 8]), this.pick([2, 4, 16, 40])];
    const window = x.dims.slice(1, 3).map(() => 1 + this.below(3));
    if (window.length === 0) window.push(3);
    const strides = window.map(() => this.pick([1, 1, 2]));
    const isSame = this.chance(0.5);
    const image = (y, input) => {
      const sizes =
        y.rank === 1 ? [1, y.dims[0]] : [...y.dims.slice(0, window.length), dim.product(y.dims.slice(window.length))];
      return s.mul(s.reshape(y, [...sizes, 1]), input([channels], true));
    };
    const sliding = (y) => ({
      strides,
      pads: isSame ? s.samePads(s.spatialOf(y.dims), window, { strides }) : window.map((size) => [size - 1, size >> 1]),
    });
    const upsampled = (y, input) => {
      const sizes = s.spatialOf(y.dims).map((size, i) => dim.add(dim.mul(size, strides[i]), window[i] - 1));
      return s.convData(y, input([channels, ...window, filters], true), [y.dims[0], ...sizes, filters], { strides });
    };
    const layer = this.pick([
      (y, input) => s.add(s.conv(y, input([filters, ...window, channels], true), sliding(y)), input([filters], true)),
      (y, input) => s.conv(y, input([channels, ...window, 1], true), { ...sliding(y), groups: channels }),
      (y) => s.maximum(s.maxPool(y, window, sliding(y)), -9),
      upsampled,
    ]);
    return (y, _, input) => tamed(layer(image(y, input), input));
  }

  indexing(_, axis) {
    const count = this.size();
    const places = (y, length) => s.rem(s.mul(s.iota(length), 5), dim.max(y.dims[axis], 1));
    return this.pick([
      (y, numbers) => (y.isEmpty ? y : s.gather(y, places(y, count(numbers)), axis)),
      (y) => s.add(y, s.cast(s.rem(s.argsort(y), 3), 'float32')),
      (y) => tamed(s.scatter('sum', y, s.rem(s.iota(y.dims[0]), 2), y)),
    ]);
  }

  head(x, axis) {
    const attention = (y, _, input) => {
      const rows =
        y.rank > 1 ? s.reshape(y, [y.dims[0], dim.product(y.dims.slice(1)), 1]) : s.reshape(y, [1, y.dims[0], 1]);
      const [q, k, v] = [0, 1, 2].map(() => s.mul(rows, input([16], true)));
      return s.add(s.matmul(s.softmax(s.mul(s.matmul(q, k, { transposeB: true }), 1 / 1024), 2), v), 30);
    };
    const centred = (y) => s.div(s.sub(y, s.mean(y, [-1], true)), s.sqrt(s.add(s.variance(y, [-1], true), 1)));
    const heads = [(y) => s.softmax(y, axis), (y) => s.add(centred(y), 9), (y) => s.add(s.mean(y, [axis], true), 9)];
    return this.pick(dim.hint(x.numel) <= 100 ? [...heads, attention, attention] : heads);
  }
}

const tamed = (x) => s.rem(x, 7);

/** `build` gives the outputs for a call's numbers. It asks `input` for each input, by its sizes and whether it is a weight. */
export function sizedGraph(seed) {
  const generator = new Generator(seed);
  const { view, pointwise, reduction, matmul, windows, indexing, head } = generator;
  generator.start();
  for (let left = 2 + generator.below(8); left > 0; left--) {
    generator.grow([view, view, view, pointwise, pointwise, reduction, matmul, windows, indexing]);
  }
  const last = generator.values.length - 1;
  const chosen = [...generator.values.keys()].filter((i) => i === last || (i > 0 && generator.chance(0.2)));
  if (generator.chance(0.5) && generator.grow([head])) chosen.push(last + 1);
  return {
    build(numbers, input) {
      const values = [];
      for (const step of generator.steps) values.push(step(values, numbers, input));
      return chosen.map((i) => values[i]);
    },
    /** The numbers of some calls, with sizes of 1, one of 0, and offsets of 0. */
    calls(count) {
      const sizes = [1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11];
      const calls = Array.from({ length: count }, () => [
        ...s.axesUpTo(SIZES).map(() => generator.pick(sizes)),
        ...s.axesUpTo(NUMBERS - SIZES).map(() => generator.below(4)),
      ]);
      calls[count - 2] = [1, 1, 1, 0, 0];
      calls[count - 1][generator.below(SIZES)] = 0;
      return calls;
    },
  };
}
