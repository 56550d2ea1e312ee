import { decode, type HostArray, type OpOf, scanSizesOf, type Value } from '@sinter/core';

/** The recurrence as it is written, one column of one state at a time, in float64. */
export function stateScan({ gated, delta }: OpOf<'stateScan'>, value: Value, data: readonly HostArray[]): HostArray {
  const shapes = value.inputs.map(({ shape }) => shape);
  const { batch, time, queryHeads, keyHeads, heads, keyDim, valueDim, decays } = scanSizesOf(shapes, gated);
  const [queries, keys, values, states, ...gates] = data.map(
    (x, i) => decode(x, value.inputs[i].dtype) as Float32Array,
  );
  const outputHeads = Math.max(queryHeads, heads);
  const rows = new Float32Array(value.size);
  const outputs = rows.subarray(states.length);
  for (let unit = 0; unit < batch * outputHeads * valueDim; unit++) {
    const column = unit % valueDim;
    const outputHead = Math.floor(unit / valueDim) % outputHeads;
    const sequence = Math.floor(unit / valueDim / outputHeads);
    const headOf = (count: number): number => Math.floor((outputHead * count) / outputHeads);
    const start = (sequence * heads + headOf(heads)) * keyDim * valueDim + column;
    const state = Float64Array.from({ length: keyDim }, (_, i) => states[start + i * valueDim]);
    const read = (by: Float32Array, at: number): number => state.reduce((total, x, i) => total + x * by[at + i], 0);
    for (let token = sequence * time; token < (sequence + 1) * time; token++) {
      const [query, key, head] = [queryHeads, keyHeads, heads].map((count) => token * count + headOf(count));
      for (let i = 0; gated && i < keyDim; i++) state[i] *= Math.exp(gates[0][head * decays + (i % decays)]);
      let update = values[head * valueDim + column];
      if (delta) update = gates[gates.length - 1][head] * (update - read(keys, key * keyDim));
      for (let i = 0; i < keyDim; i++) state[i] += keys[key * keyDim + i] * update;
      outputs[(token * outputHeads + outputHead) * valueDim + column] = read(queries, query * keyDim);
    }
    for (let i = 0; i < keyDim; i++) rows[start + i * valueDim] = state[i];
  }
  return rows;
}
