import * as s from '@sinter/core';
import { evaluate } from '@sinter/cpu';
import { describe, expect, test } from 'vitest';
import { dataOf, expectClose, graphOf, randomGraph, seeded } from '../../cpu/src/testing/cases.js';
import { configureForTest, freshScope, sharedScope, watchedScope, withCode } from './testing/scope.js';

describe('memory', () => {
  test('is exactly that of the live values', () => {
    const [scope] = watchedScope();
    const x = scope.filled([2000], 1);
    const y = scope.hold(s.cast(s.exp(x), 'float16'));
    expect(scope.used).toBe(8000);
    scope.release(x);
    expect(scope.used).toBe(8000);
    scope.runtime.flush();
    expect(scope.used).toBe(4000);
    scope.hold(y);
    scope.release(y);
    expect(scope.used).toBe(4000);
    scope.release(y);
    expect(scope.used).toBe(0);
  });

  test('of an input goes when the pending work that needs it is dropped', () => {
    const scope = sharedScope();
    const x = scope.filled([2000], 1);
    scope.release(scope.rebind(x, s.mul(x, x)));
    expect(scope.used).toBe(0);
  });
});

describe('reading', () => {
  test.each(s.ALL_DTYPES)('%s survives the trip to the device', async (dtype) => {
    const scope = sharedScope();
    const numbers = Array.from({ length: 1500 }, (_, i) => (dtype === 'bool' ? i % 2 : i % 101));
    const y = scope.hold(s.reverse(scope.tensor(numbers, [1500], dtype), [0]));
    expect(await scope.runtime.readAsync(y)).toEqual(s.encode(numbers.toReversed(), dtype));
  });

  test('a value may be released while it is read', async () => {
    const scope = sharedScope();
    const y = scope.hold(s.neg(scope.filled([2000], 1)));
    const reading = scope.runtime.readAsync(y);
    scope.release(y);
    scope.read(s.neg(scope.filled([2000], 5)));
    expect(await reading).toEqual(new Float32Array(2000).fill(-1));
  });

  test('into memory of the wrong size is an error', async () => {
    const scope = sharedScope();
    await expect(scope.runtime.readInto(scope.tensor([1, 2]), new Uint8Array(4))).rejects.toThrow(
      '4 bytes cannot hold 8',
    );
  });
});

describe('reports', () => {
  test('explain and profile list the steps of the work, and of nothing before it', () => {
    configureForTest({ precision: 'fp32' });
    const scope = sharedScope();
    const x = scope.filled([8, 8], 1);
    scope.hold(s.exp(x));
    let y: s.Value;
    const work = () => {
      y = scope.hold(s.sum(s.relu(s.matmul(x, x))));
    };
    expect(scope.runtime.explain(work).map(({ ops }) => ops)).toEqual(['matmul+relu', 'sum']);
    expect(scope.runtime.timeSteps(work).map(({ milliseconds }) => milliseconds >= 0)).toEqual([true, true]);
    expect(scope.read(y)).toEqual([512]);
  });

  test('warmup tunes the programs of the work, and no later ones', () => {
    const [scope, device] = watchedScope();
    scope.runtime.warmup(() => scope.hold(s.neg(scope.tensor([1]))));
    scope.read(s.exp(scope.tensor([1])));
    expect(device.counts).toMatchObject({ optimised: 1, runs: 2 });
  });

  test('a fallback is counted, or under strict is an error that names the op', () => {
    const { runtime } = freshScope();
    runtime.fallback('Unique', 'its shape depends on data');
    runtime.fallback('Unique', 'its shape depends on data');
    expect(() => runtime.fallback('Where', 'why', true)).toThrow(withCode('FALLBACK'));
    configureForTest({ strict: true });
    expect(() => runtime.fallback('Where', 'no kernel')).toThrow(/^Where .* no kernel$/);
    expect(runtime.stats().fallbacks).toEqual({ Unique: 2 });
  });
});

test('random graphs are right and leak nothing, however their ops are held, read and cut', () => {
  configureForTest({ precision: 'fp32' });
  const cap = { nodes: 12, bytes: 4000 };
  const scope = freshScope({ soft: cap, hard: { nodes: 30, bytes: 20_000 } });
  const { runtime } = scope;
  // On a GPU each graph costs several compiles.
  const count = Number(process.env.RANDOM_GRAPHS ?? (runtime.device.kind === 'cpu' ? 250 : 8));
  for (let seed = 0; seed < count; seed++) {
    const [testCase, chance] = [randomGraph(seed), seeded(seed)];
    const [graph, data] = [graphOf(testCase), dataOf(testCase, seed)];
    const order = s.inOrder(graph.outputs).filter(({ op }) => op.kind !== 'parameter');
    const expected = evaluate(graph, data);
    const uses = s.countUses(graph);
    const held = new Map(graph.parameters.map((p, i) => [p, scope.own(runtime.fromHost(data[i], p.shape, p.dtype))]));
    for (const [p, value] of held) if (p.op.role === 'weight') runtime.markWeight(value);
    for (const node of order) {
      const value = scope.hold(
        new s.Value(
          node.op,
          node.inputs.map((x) => held.get(x)),
          node.shape,
          node.dtype,
        ),
      );
      held.set(node, value);
      for (const input of node.inputs) {
        uses.set(input, uses.get(input) - 1);
        if (uses.get(input) === 0 && chance() < 0.9) scope.release(held.get(input));
      }
      const event = chance();
      if (event < 0.15) runtime.read(value);
      else if (event < 0.18) runtime.flush();
      else if (event < 0.3) runtime.pause();
    }
    for (const [i, y] of graph.outputs.entries()) {
      expectClose(runtime.read(held.get(y)), expected[i], y.dtype, undefined, `graph ${seed}, output ${i}`);
    }
    scope.releaseAll();
    expect([runtime.stats().pendingNodes, scope.used], `graph ${seed}`).toEqual([0, 0]);
  }
});
