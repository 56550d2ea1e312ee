// Ranks are real processes. On the reference device they talk through sockets, and on a GPU through NCCL.

import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { largestGap, startJob } from '../../../distributed/src/testing/jobs.js';
import * as sn from '../index.js';
import { list } from '../testing/values.js';

const RANK = fileURLToPath(new URL('testing/rank.mjs', import.meta.url));
const PATIENT = 100_000;
const job = (scenario, size, timeoutMs = PATIENT) => startJob(RANK, size, [scenario, timeoutMs]);

describe('two ranks', () => {
  it('end ten steps with the weights of one process on the doubled batch', async (context) => {
    const [alone, first, second] = await Promise.all([...(await job('train', 1)), ...(await job('train', 2))]);
    for (const way of ['compiled', 'eager']) {
      const gap = largestGap(first[way].weights, alone[way].weights);
      await context.annotate(`${way}: the weights differ by at most ${gap}`);
      expect(gap).toBeLessThan(1e-4);
      expect(largestGap(first[way].losses, alone[way].losses)).toBeLessThan(1e-4);
      expect(largestGap(first[way].weights, first[way].start)).toBeGreaterThan(0.05);
      expect(second[way].start).not.toEqual(first[way].start);
      expect(second[way].weights).toEqual(first[way].weights);
      expect(first[way].growth).toBe(0);
    }
    expect(second.collectives).toEqual(first.collectives);
    expect(first.collectives).toEqual({
      sums: [String(2n ** 61n + 1n), [0], [1, 2], 'text'],
      half: [60000],
      large: [0.5, 0.5],
      gathered: [
        [[2], [0, 1]],
        [
          [2, 2],
          [0, 1, 1, 1],
        ],
      ],
      broadcast: [1, 7],
    });
  });

  it.for([
    ['killed', /^GROUP_FAILED: .*(rank 1 was lost|NCCL failed)/],
    ['ended', /^GROUP_FAILED: .*the ranks disagree: rank 0 is at sum\(float32\[2000\]\) #\w+, rank 1 at close/],
  ])(
    'give an error in a blocking read when one has %s, and keep earlier results',
    async ([scenario, error], { annotate }) => {
      const survivor = await (await job(scenario, 2))[0];
      expect(survivor).toMatchObject({
        read: expect.stringMatching(error),
        later: expect.stringMatching(error),
        earlier: -2,
      });
      await annotate(`after ${Math.round(survivor.waited)} ms: ${survivor.read}`);
      expect(survivor.waited).toBeLessThan(PATIENT / 2);
    },
  );

  // The hub's own tests cover time-outs. What only a GPU shows is that a kernel which waits for a peer is ended.
  it.runIf(process.env.SINTER_DEVICE?.startsWith('cuda'))('give an error when one is stuck', async ({ annotate }) => {
    const survivor = await (await job('stuck', 2, 8000))[0];
    await annotate(JSON.stringify(survivor));
    expect(survivor).toMatchObject({ read: expect.stringMatching(/^GROUP_FAILED: .* within 8000 ms/), earlier: -2 });
  });

  it('both get an error when their tensors differ', async () => {
    const error = expect.stringMatching(
      /disagree: rank 0 is at sum\(float32\[2\]\) #\w+, rank 1 at sum\(float32\[3\]\)/,
    );
    expect(await Promise.all(await job('disagreeing', 2))).toEqual([error, error]);
  });
});

describe('a group of one', () => {
  it('gives back what it is given', async () => {
    const group = await sn.distributed.init({ size: 1 });
    const x = sn.tensor([1, 2]);
    expect([group.average(x), group.sum([x])[0], group.broadcast({ x }).x].map(list)).toEqual([
      [1, 2],
      [1, 2],
      [1, 2],
    ]);
    expect(group.gather(x).shape).toEqual([1, 2]);
    group.close();
    expect(() => group.sum(x)).toThrow('sum: the group has been closed');
  });

  it.each([
    [(group) => group.average(sn.tensor([true])), 'average: it takes floats, not a bool[1]'],
    [(group) => group.sum(3), 'sum: it takes tensors, but there is none in a number'],
    [(group) => group.broadcast(sn.ones([1]), 1), 'the root must be a whole number, from 0 to 0, not 1'],
    [(group) => sn.compile((x) => group.sum(x))(sn.ones([1])), 'cannot be part of a compiled function'],
    [(group) => sn.grad((x) => group.sum(x))(sn.tensor(1)), 'a collective has no gradient'],
    [(group) => group.sum(sn.to(sn.ones([1]), 'cpu/1')), 'but a tensor is on cpu/1'],
  ])('rejects a misuse, as a larger one would (%#)', async (misuse, message) => {
    const group = await sn.distributed.init({ size: 1 });
    expect(() => misuse(group)).toThrow(message);
  });
});
