import { dim, type OpOf, scanSizesOf, type Value } from '@sinter/core';
import { ceilPowerOfTwo } from './fused.js';
import { fromStorage } from './scalars.js';
import { instantiate } from './standalone.js';
import type { Kernel } from './writer.js';

const WARP = 32;
const ROWS_PER_THREAD = 8;
/** A thread with more of the state than this keeps it in memory, and its loops are left as they are. */
const MAX_UNROLLED = 32;

/**
 * The columns of a state never meet, so each has a team of threads, which keeps it in registers for the whole sequence.
 * Query heads that share a state each compute it. A token's operands are loaded while the one before it is at work.
 */
export function stateScanKernel({ gated, delta }: OpOf<'stateScan'>, value: Value): Kernel {
  const { inputs } = value;
  const sizes = scanSizesOf(
    inputs.map(({ dims }) => dims),
    gated,
  );
  const { batch, time, queryHeads, keyHeads, heads, valueDim } = sizes;
  const [keyDim, decays] = [sizes.keyDim, sizes.decays].map(dim.pin);
  const outputHeads = Math.max(dim.pin(queryHeads), dim.pin(heads));
  const team = Math.min(WARP, ceilPowerOfTwo(keyDim / ROWS_PER_THREAD));
  const each = Math.ceil(keyDim / team);
  const load = (input: number, at: string): string => fromStorage(`p${input}[${at}]`, inputs[input].dtype);
  const forRows = (statement: string): string => `
#pragma unroll ${each > MAX_UNROLLED ? 1 : each}
    for (i32 i = 0; i < ${each}; ++i) { const i32 row = member + i * ${team}; ${statement}; }`;
  const ofRow = (input: number, at: string): string =>
    keyDim % team === 0 ? load(input, at) : `row < ${keyDim} ? ${load(input, at)} : 0.f`;
  const total = (name: string): string => `
#pragma unroll
    for (i32 apart = ${team >> 1}; apart > 0; apart /= 2) ${name} += exchange(${name}, apart);`;
  const fetch = (token: string): string => `{
    const Int at = ${token}, own = at * heads + head;
    ${forRows(`next.query[i] = ${ofRow(0, `(at * queryHeads + queryHead) * ${keyDim} + row`)}`)}
    ${forRows(`next.key[i] = ${ofRow(1, `(at * keyHeads + keyHead) * ${keyDim} + row`)}`)}
    next.value = ${load(2, 'own * valueDim + column')};
    ${decays > 1 ? forRows(`next.decay[i] = ${ofRow(4, `own * ${keyDim} + row`)}`) : ''}
    ${decays === 1 ? `next.decay[0] = ${load(4, 'own')};` : ''}
    ${delta ? `next.beta = ${load(inputs.length - 1, 'own')};` : ''}
  }`;
  const retrieval = `float known = 0;
    ${forRows('known += state[i] * now.key[i]')}
    ${total('known')}
    update = now.beta * (update - known);`;
  const result = `p${inputs.length}`;
  const body = `
  // Threads beyond the last team repeat its work, since a whole warp must exchange.
  const Int unit = minimum<Int>(thread / ${team}, units - 1), column = unit % valueDim;
  const Int outputHead = unit / valueDim % outputHeads, sequence = unit / valueDim / outputHeads;
  const Int head = outputHead * heads / outputHeads, queryHead = outputHead * queryHeads / outputHeads;
  const Int keyHead = outputHead * keyHeads / outputHeads;
  const Int start = (sequence * heads + head) * ${keyDim} * valueDim + column, first = sequence * time, end = first + time;
  const i32 member = threadIdx.x % ${team};
  const bool writes = thread / ${team} < units;
  struct Token { float query[${each}], key[${each}], decay[${decays > 1 ? each : 1}], value, beta; } next = {};
  float state[${each}];
  ${forRows(`state[i] = ${ofRow(3, 'start + row * valueDim')}`)}
  ${fetch('first')}
  for (Int token = first; token < end; ++token) {
    const Token now = next;
    ${fetch('minimum<Int>(token + 1, end - 1)')}
    ${gated ? forRows(`state[i] *= expf(now.decay[${decays > 1 ? 'i' : 0}])`) : ''}
    float update = now.value, output = 0;
    ${delta ? retrieval : ''}
    ${forRows('state[i] += now.key[i] * update; output += state[i] * now.query[i]')}
    ${total('output')}
    if (writes && member == 0) ${result}[stateSize + (token * outputHeads + outputHead) * valueDim + column] = output;
  }
  if (!writes || outputHead * heads % outputHeads != 0) return;
  ${forRows(`if (row < ${keyDim}) ${result}[start + row * valueDim] = state[i]`)}`;
  const units = dim.product([batch, outputHeads, valueDim]);
  const named = { time, queryHeads, keyHeads, heads, outputHeads, valueDim, units, stateSize: inputs[3].numel };
  const buffers = [...inputs, value];
  return instantiate(
    { buffers: buffers.map(({ dtype }) => dtype), threads: dim.mul(units, team), sizes: named, body },
    dim.sum(buffers.map(({ numel }) => numel)),
  );
}
