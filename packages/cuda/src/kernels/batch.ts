import { dim } from '@sinter/core';
import { DEPENDENT_LAUNCH, type Kernel } from './writer.js';

/** A launch has room for 4 KB of arguments. */
const MAX_WORDS = 512;

/** How many launches of a kernel fit in one. */
export const batchCapacity = ({ operands, sizes }: Kernel): number =>
  Math.floor(MAX_WORDS / (operands.length + sizes.length + 1));

/** Independent launches of one kernel as a single launch, in which each has a range of the blocks. */
export function batchKernel(members: readonly Kernel[]): Kernel {
  const [first] = members;
  const [buffers, sizes, capacity] = [first.operands.length, first.sizes.length, batchCapacity(first)];
  // Unused places repeat the first member and have no blocks, so one source serves any count.
  const places = Array.from({ length: capacity }, (_, i) => members[i] ?? { ...first, blocks: 0 });
  let blocks = 0;
  const ends = places.map((member) => {
    blocks += dim.pin(member.blocks);
    return blocks;
  });
  const parameter = `const __grid_constant__ Batch<${capacity}, ${buffers}, ${sizes + 1}> batch`;
  const source = [
    first.source.slice(0, first.source.indexOf('extern "C" __global__')),
    `extern "C" __global__ void __launch_bounds__(${first.threads}) run(${parameter}) {`,
    DEPENDENT_LAUNCH,
    '  int at = 0;',
    `  while (blockIdx.x >= batch.sizes[at][${sizes}]) ++at;`,
    `  const u32 block = blockIdx.x - (at > 0 ? batch.sizes[at - 1][${sizes}] : 0);`,
    ...first.operands.map((_, i) => `  const u64 a${i} = batch.addresses[at][${i}];`),
    ...first.sizes.map((_, i) => `  const i64 n${i} = batch.sizes[at][${i}];`),
    first.body,
    '}',
  ].join('\n');
  return {
    source,
    body: first.body,
    operands: places.flatMap(({ operands }) => operands),
    sizes: places.flatMap((member, i) => [...member.sizes, ends[i]]),
    blocks,
    threads: first.threads,
    sharedBytes: first.sharedBytes,
  };
}
