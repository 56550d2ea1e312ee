import { beforeAll, describe, expect, test, vi } from 'vitest';
import { currentRuntime } from './device.js';
import * as sn from './index.js';
import { throughBlocks, transformerOf } from './testing/transformer.mjs';
import { compiledBy, expectClose, list, noise, settledMemory } from './testing/values.js';
import { tensorsOfTree } from './tree.js';

beforeAll(() => void sn.configure({ precision: 'fp32' }));

const plain = (fn) => fn;

/** Compares what `workWith` gives with checkpoints and without, from the same seed. */
function expectSame(workWith, ...args) {
  const [wanted, got] = [plain, sn.checkpoint].map((wrap) => {
    sn.random.seed(3);
    return tensorsOfTree('test', 'the result', [workWith(wrap)(...args), sn.random.uniform([2])]);
  });
  expect(got).toHaveLength(wanted.length);
  for (const [i, tensor] of got.entries()) expectClose(tensor, wanted[i]);
}

describe.each([
  ['lazily', plain],
  ['compiled', sn.compile],
])('%s', (_, prepare) => {
  test('blocks with dropout have the same gradients, and later draws are the same too', () => {
    const blocks = transformerOf(sn, { layers: 2, width: 8, heads: 2, dropout: 0.5 });
    const lossWith = (wrap) => (given) => throughBlocks(given.blocks, given.x, wrap).square().mean();
    expectSame((wrap) => prepare(sn.valueAndGrad(lossWith(wrap))), { blocks, x: noise([2, 5, 8]) });
  });

  test('closures, several results, nesting, stopped and custom gradients all hold', () => {
    const doubled = sn.customGradient(
      (x) => x.tanh(),
      (dy, [x], y) => [dy.mul(x).add(y)],
    );
    const lossWith =
      (wrap) =>
      ([x, w]) => {
        const outer = wrap((input) => {
          const inner = wrap(() => doubled(input.matmul(w).sin()).dropout(0.3));
          return { y: inner().mul(input.exp().stopGradient()), more: [input, input.argmax(), input.cos(), 7] };
        });
        const { y, more } = outer(x.mul(2));
        return y.add(more[0]).sum().add(more[1]);
      };
    expectSame((wrap) => prepare(sn.valueAndGrad(lossWith(wrap))), [noise([3, 3]), noise([3, 3])]);
  });

  test('second derivatives go through it, and it may take gradients itself', () => {
    const slope = (f) => (x) => sn.grad((y) => f(y).square().sum())(x);
    const curve = (x) => x.sin().mul(x);
    expectSame((wrap) => prepare(slope(slope(wrap(curve)))), noise([4]));
    expectSame((wrap) => prepare(slope(wrap(slope(curve)))), noise([4]));
  });
});

test('the function is called once, so statistics move once', () => {
  const statisticsWith = (wrap) => (x) => {
    const norm = new sn.nn.BatchNorm(3);
    return [sn.grad((net) => wrap(() => net.forward(x).sin())().sum())(norm), norm.running_mean];
  };
  expectSame(statisticsWith, noise([4, 3]));
});

test('it may read tensors, and move them between devices, and it keeps no memory', async () => {
  const x = noise([2000]);
  const lossWith = (wrap) => (input) =>
    wrap((y) => {
      const z = y.sin().mul(3);
      const scale = list(z.max())[0] + list(z.min())[0];
      return z.to('cpu/1').exp().to(y.device).mul(scale).mul(z);
    })(input.cos()).sum();
  const before = await settledMemory();
  sn.scope(() => expectSame((wrap) => sn.grad(lossWith(wrap)), x));
  expect(await settledMemory()).toBe(before);
  x.dispose();
});

test('a tensor that leaves it other than as a result cannot be used, since it would have no gradient', () => {
  let smuggled;
  const f = sn.checkpoint((x) => {
    smuggled = x.sin();
    return x;
  });
  expect(() => sn.grad((x) => f(x).add(smuggled).sum())(noise([2]))).toThrow(/disposed/);
});

test('one program serves every length', () => {
  const blocks = transformerOf(sn, { layers: 1, width: 4, heads: 1 });
  const step = sn.compile(sn.grad((net, x) => throughBlocks(net, x, sn.checkpoint).square().mean()));
  const run = (lengths) => lengths.map((length) => step(blocks, noise([2, length, 4])));
  run([5, 7]);
  expect(compiledBy(() => run([6, 9, 11]))).toBe(0);
});

test("the compiler keeps the recomputation, and runs it late: GPT-2's activations take a third or less", () => {
  const blocks = transformerOf(sn, { layers: 12, width: 768, heads: 12 });
  const load = vi.spyOn(currentRuntime().device, 'load');
  const arenaWith = (wrap) => {
    const x = () => sn.random.normal([32, 1024, 768]);
    const lossOf = (net) => sn.autocast('bf16', () => throughBlocks(net, x(), wrap).square().mean());
    load.mockClear();
    sn.compile(() => sn.grad(lossOf)(blocks)).explain();
    return Math.max(...load.mock.calls.map(([program]) => program.arenaBytes));
  };
  const [whole, checkpointed] = [plain, sn.checkpoint].map(arenaWith);
  load.mockRestore();
  expect(whole / checkpointed).toBeGreaterThanOrEqual(3);
});
