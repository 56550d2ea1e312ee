import { describe, expect, test } from 'vitest';
import { DEVICES } from '../testing/devices.js';
import { compileWithNvrtc } from '../testing/nvrtc.js';
import { checkCandidate } from '../testing/steps.js';
import { PRELUDE } from './index.js';
import { DEPENDENT_LAUNCH, Writer } from './writer.js';

/** More than a kernel may have without asking. */
const COUNT = 15360;

/** Reverses its input through shared memory, after each warp has shuffled a different number of times. */
function reversal(threads) {
  const writer = new Writer(true, 'i32');
  writer.threads = threads;
  writer.line(`float* const held = (float*)${writer.shared(4 * COUNT)};
  i32 thread = threadIdx.x;
  for (int i = 0; i < threadIdx.x / 32; ++i) thread = exchange(thread, 1);`);
  writer.wait();
  writer.line(`for (int i = thread; i < ${COUNT}; i += ${threads}) held[i] = p0[i];
  __syncthreads();
  for (int i = thread; i < ${COUNT}; i += ${threads}) p1[i] = held[${COUNT - 1} - i];`);
  return writer.finish(['float32', 'float32'], 1);
}

describe.each(DEVICES)('on the $where', ({ open }) => {
  test.each([96, 1024])('a kernel has %i threads and 60 KB of shared memory', (threads) => {
    const type = { dtype: 'float32', shape: [COUNT], dims: [COUNT], size: COUNT };
    const data = Float32Array.from({ length: COUNT }, (_, i) => i);
    const step = { body: { parameters: [type], outputs: [type] }, data: [data], expected: [data.toReversed()] };
    checkCandidate(open(), step, { name: 'reversal', kernels: [reversal(threads)], scratch: 0 }, 0);
  });
});

test('a kernel waits once, where it chooses', () => {
  const { source } = reversal(64);
  const [before, after, more] = source.split(DEPENDENT_LAUNCH);
  expect([before.includes('exchange'), after.includes('p0[i]'), more]).toEqual([true, true, undefined]);
  expect(compileWithNvrtc([PRELUDE + source], 90)[0]).toBeInstanceOf(Uint8Array);
});
