import { bytesPer } from '../dtype.js';
import { ELEMENTWISE } from '../primitives/elementwise.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';

/** Anything smaller stays in the GPU's cache from one step to the next, so storing it costs little. */
export const MIN_UNCACHED = 1 << 18;
const MAX_SOURCES = 4;

const isLight = ({ op }: Value): boolean =>
  op.kind === 'reshape' || op.kind === 'cast' || (op.kind === 'elementwise' && ELEMENTWISE[op.name].cheap === true);

/** Finds large values that follow cheaply from a few others, all of which reach memory anyway. */
export class Recomputation {
  private readonly sources = new Map<Value, readonly Value[]>();

  /** `order` has inputs before their users. */
  constructor(order: readonly Value[], isStored: (value: Value) => boolean) {
    for (const value of order) {
      if (dim.hint(value.numel) < MIN_UNCACHED) continue;
      const sources = isStored(value) ? [value] : this.sourcesBehind(value);
      if (sources) this.sources.set(value, sources);
    }
  }

  /** Whether `readers` steps that each compute `value` move no more bytes than storing it and loading it would. */
  pays(value: Value, readers: number): boolean {
    const loaded = this.sources.get(value)?.reduce((total, { dtype }) => total + bytesPer(dtype), 0);
    return loaded !== undefined && readers * loaded <= loaded + (1 + readers) * bytesPer(value.dtype);
  }

  private sourcesBehind(value: Value): Value[] | undefined {
    if (!isLight(value)) return undefined;
    const lists = value.inputs.filter(({ numel }) => numel === value.numel).map((input) => this.sources.get(input));
    const sources = [...new Set(lists.flatMap((list) => list ?? []))];
    return lists.includes(undefined) || sources.length > MAX_SOURCES ? undefined : sources;
  }
}
