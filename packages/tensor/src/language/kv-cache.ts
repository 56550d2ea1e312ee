import * as core from '@sinter/core';
import { checkOptions, type Dim, dim, invalid, SinterError, show, type Value } from '@sinter/core';
import { type Handle, type Runtime, release, watch } from '@sinter/runtime';
import { checkCount, checkNumber, ifGiven } from '../arguments.js';
import { checkIndices } from '../ops/indexing.js';
import { type Recording, record } from '../record.js';
import { handleOf, type Tensor } from '../tensor.js';
import { activeTrace, rebind } from '../trace.js';

/** The options of `KVCache.attend`. */
export interface CachedAttentionOptions {
  /** Multiplies the scores. 1 / √(head dimension) by default. */
  readonly scale?: number;
  /** Squeezes the scores to within ± this. */
  readonly softcap?: number;
  /** A query sees only this many keys, of which its own is the last. */
  readonly window?: number;
  /** Integers, [batch]: how many of each row's first positions are padding, which no query sees. */
  readonly padding?: Tensor;
}

/** The cache is length-major, so that it grows at its end. These lead to and from [batch, heads, length, head dimension]. */
const [TO_STORED, FROM_STORED] = [
  [2, 0, 1, 3],
  [1, 2, 0, 3],
];

/** Bool, which broadcasts to the scores: the keys that the window and the padding leave. */
function maskOf(
  from: Recording,
  { window, padding }: CachedAttentionOptions,
  query: Value,
  past: Dim,
): Value | undefined {
  const [batch, , count] = query.shape;
  const keys = core.iota(dim.add(past, count));
  const inWindow = ifGiven(window, (size) => {
    const own = core.add(core.reshape(core.iota(count), [count, 1]), core.scalarOf(past, 'int32'));
    return core.less(core.sub(own, keys), Math.min(checkCount('attend', 'the window', size, 1), 2 ** 31 - 1));
  });
  const isText = ifGiven(padding, (given) => {
    const counts = checkIndices('attend', from.tensor(given));
    if (!core.sameShape(counts.shape, [batch]))
      invalid('attend', `the padding must be [${batch}], not ${show(counts.shape)}`);
    return core.lessEqual(core.reshape(counts, [batch, 1, 1, 1]), core.cast(keys, counts.dtype));
  });
  return inWindow && isText ? core.and(inWindow, isText) : (inWindow ?? isText);
}

/**
 * The keys and values that a decoder's layers have seen. It grows in place, and has no capacity to choose. No scope owns
 * it. Give it to a compiled function as an argument.
 *
 * @example
 * const cache = new sn.KVCache(layers);
 * const positions = cache.positions(length);
 * const mixed = cache.attend(layer, sn.rotary(query, positions), sn.rotary(key, positions), value);
 */
export class KVCache implements Disposable {
  /** Each layer's keys and then its values, [length, batch, heads, head dimension]. An empty cache has none. */
  #stored: Handle[] = [];
  /** The same, for the layers that the step in progress has reached. */
  readonly #extended = new Map<number, Handle[]>();
  readonly #trace = activeTrace();
  /** The length when the handles were made. */
  #watchedLength = 0;
  #disposed = false;

  constructor(readonly layers: number) {
    checkCount('KVCache', 'the number of layers', layers, 1);
  }

  /** How many positions it holds. A compiled function cannot ask, since it serves every length. */
  get length(): number {
    this.#checkUntraced('length');
    return dim.pin(this.heldLength);
  }

  /** The positions of the next `count` tokens, as int32. */
  positions(count: number): Tensor {
    this.#check('positions');
    checkCount('positions', 'the count', count, 0);
    const past = this.heldLength;
    return record('positions', [], (from) =>
      core.add(core.iota(count), dim.isSymbolic(past) ? core.scalarOf(past, 'int32') : from.number(past, 'int32')),
    );
  }

  /**
   * Adds a layer's new keys and values, and gives causal attention over all that the layer holds. The operands are as for
   * `attention`, and have one length. The cache is that much longer once every layer has had its turn.
   */
  attend(layer: number, query: Tensor, key: Tensor, value: Tensor, options: CachedAttentionOptions = {}): Tensor {
    const op = 'attend';
    this.#check(op);
    checkOptions(op, options, ['scale', 'softcap', 'window', 'padding']);
    if (checkCount(op, 'the layer', layer, 0) >= this.layers)
      invalid(op, `the cache has ${this.layers} layers, so there is no layer ${layer}`);
    if (this.#extended.has(layer)) invalid(op, `layer ${layer} has had its turn, ${this.#unfinished()}`);
    const past = this.heldLength;
    let present: Value[] = [];
    const output = record(op, [query, key, value], (from) => {
      const [q, ...fresh] = [query, key, value].map((given) => from.factor(given));
      this.#checkOperands(from.runtime, layer, q, fresh);
      present = fresh.map((x, i) => {
        const rows = core.transpose(x, TO_STORED);
        return core.append(this.#stored[2 * layer + i]?.value ?? core.narrow(rows, 0, 0, 0), rows);
      });
      const [k, v] = present.map((x) => core.transpose(x, FROM_STORED));
      return core.attention(q, k, v, {
        causal: true,
        offset: past,
        scale: ifGiven(options.scale, (scale) => checkNumber(op, 'the scale', scale)),
        softcap: ifGiven(options.softcap, (cap) => checkNumber(op, 'the softcap', cap, 'more than zero')),
        mask: maskOf(from, options, q, past),
        emptyRows: options.padding ? 'zero' : 'nan',
      });
    });
    const { runtime } = output.own;
    this.#extended.set(
      layer,
      present.map((x) => this.#handleOn(runtime, runtime.hold(x))),
    );
    if (this.#extended.size === this.layers) this.#finishStep();
    return output;
  }

  /** Another cache with the same contents, such as a shared prefix. Nothing is copied until both have grown. */
  clone(): KVCache {
    this.#checkUntraced('clone');
    const copy = new KVCache(this.layers);
    copy.#stored = this.#stored.map(({ runtime, value }) => copy.#handleOn(runtime, runtime.hold(value)));
    return copy;
  }

  /** Keeps only the first `length` positions, and forgets any step that did not reach every layer. */
  truncate(length: number): void {
    this.#checkUntraced('truncate');
    if (checkCount('truncate', 'the length', length, 0) > this.length)
      invalid('truncate', `the cache holds ${this.length} positions, not ${length}`);
    this.#dropStep();
    if (length === 0) this.#replace([]);
    else if (length < this.length) this.#remake((x) => core.narrow(x, 0, 0, length));
  }

  /** Makes the batch these rows of itself, as beam search does. `rows` is a list of integers, which may repeat. */
  select(rows: Tensor): void {
    this.#check('select');
    this.checkFinished('select');
    const { runtime, value } = handleOf('select', rows);
    if (checkIndices('select', value).rank !== 1 || value.size === 0)
      invalid('select', `it takes a list of at least one row, not ${show(value.shape)}`);
    this.#checkDevice('select', runtime);
    this.#remake((x) => core.take(x, value, 1));
  }

  /** Frees the keys and values. A second call does nothing. */
  dispose(): void {
    this.#dropStep();
    this.#replace([]);
    this.#disposed = true;
  }

  /** As `dispose`, for `using` declarations. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @internal */
  get heldLength(): Dim {
    return this.#stored[0]?.value.dims[0] ?? 0;
  }

  /**
   * What it holds between steps.
   * @internal
   */
  contents(op: string): readonly Handle[] {
    this.#checkAlive(op);
    return this.#stored;
  }

  /**
   * Takes over one hold on each value.
   * @internal
   */
  adopt(runtime: Runtime, values: readonly Value[]): void {
    // New handles tell the collector of the new size, which is not worth doing for each token.
    const isNear = values.length === this.#stored.length && dim.hint(values[0]?.dims[0] ?? 0) < 2 * this.#watchedLength;
    if (isNear) for (const [i, handle] of this.#stored.entries()) rebind(handle, values[i]);
    else this.#replace(values.map((value) => this.#handleOn(runtime, value)));
  }

  /** @internal */
  checkFinished(op: string): void {
    if (this.#extended.size > 0) invalid(op, `a step has begun, ${this.#unfinished()}`);
  }

  #unfinished(): string {
    const waiting = Array.from({ length: this.layers }, (_, i) => i).find((layer) => !this.#extended.has(layer));
    return `but layer ${waiting} of the cache has not attended. After an error, truncate(cache.length) forgets the step`;
  }

  #checkAlive(op: string): void {
    if (this.#disposed) throw new SinterError('DISPOSED', `${op}: a KVCache was used after it was disposed`);
  }

  #check(op: string): void {
    this.#checkAlive(op);
    if (this.#trace !== activeTrace()) invalid(op, 'a compiled function must take its KVCache as an argument');
  }

  #checkUntraced(op: string): void {
    this.#checkAlive(op);
    if (activeTrace())
      invalid(op, "a compiled function cannot use this on a KVCache; it has positions(count) for the cache's length");
  }

  #checkDevice(op: string, runtime: Runtime): void {
    const home = (this.#stored[0] ?? [...this.#extended.values()][0]?.[0])?.runtime ?? runtime;
    if (home !== runtime) invalid(op, `the cache is on ${home.name}, not on ${runtime.name}`);
  }

  #checkOperands(runtime: Runtime, layer: number, query: Value, fresh: readonly Value[]): void {
    const op = 'attend';
    this.#checkDevice(op, runtime);
    const count = query.shape[2];
    if (!count || [query, ...fresh].some(({ rank, shape }) => rank !== 4 || shape[2] !== count)) {
      const shapes = [query, ...fresh].map(({ shape }) => show(shape)).join(', ');
      invalid(op, `each operand must be [batch, heads, length, head dimension] with one length above 0, not ${shapes}`);
    }
    const [other] = this.#extended.values();
    if (other && !dim.same(other[0].value.dims[0], dim.add(this.heldLength, count)))
      invalid(op, `every layer of a step must add as many positions, but layer ${layer} adds ${count}`);
    for (const [i, { dtype, shape }] of fresh.entries()) {
      const held = this.#stored[2 * layer + i]?.value;
      const sizes = held?.dims.slice(1).map(dim.pin) ?? [];
      if (!held || (held.dtype === dtype && core.sameShape(sizes, shape.toSpliced(2, 1)))) continue;
      const wanted = `${held.dtype}[${sizes[0]}, ${sizes[1]}, length, ${sizes[2]}]`;
      invalid(op, `layer ${layer}'s ${i === 0 ? 'keys' : 'values'} are ${wanted}, not ${dtype}${show(shape)}`);
    }
  }

  #handleOn(runtime: Runtime, value: Value): Handle {
    const handle = { runtime, value, released: false };
    // The collector would pin a tracer's length, by asking for its size.
    if (!value.symbolic) watch(this, handle, false);
    return handle;
  }

  #finishStep(): void {
    const handles = [...this.#extended].sort(([a], [b]) => a - b).flatMap(([, pair]) => pair);
    this.#extended.clear();
    this.#replace(handles);
  }

  #dropStep(): void {
    for (const pair of this.#extended.values()) for (const handle of pair) release(handle);
    this.#extended.clear();
  }

  #remake(make: (x: Value) => Value): void {
    if (this.#stored.length === 0) return;
    const { runtime } = this.#stored[0];
    this.adopt(
      runtime,
      this.#stored.map(({ value }) => runtime.hold(make(value))),
    );
  }

  #replace(handles: Handle[]): void {
    for (const handle of this.#stored) release(handle);
    this.#stored = handles;
    this.#watchedLength = dim.hint(this.heldLength);
  }
}
