import { evaluate, ReferenceDevice } from '@sinter/cpu';
import { describe, expect, test } from 'vitest';
import { dataOf, expectClose, graphOf, randomGraph, runCompiled, seeded } from '../../../cpu/src/testing/cases.js';
import * as s from '../index.js';
import { dataFor, graphFor, seeds, tensor } from '../testing/graphs.js';

const programOf = (graph, updates = []) =>
  s.complete(s.compileGraph(graph, 'fp32', s.targetWith([]), updates)).main.program;
const streamsOf = ({ steps }) => new Set(steps.map(({ stream }) => stream)).size;
const chain = (x, w, length) => Array.from({ length }).reduce((y) => s.tanh(s.matmul(y, w)), x);

/** Runs the steps in a random order among those that `waitsOf` allows. */
class ShufflingDevice extends ReferenceDevice {
  reordered = 0;

  constructor(seed) {
    super();
    this.random = seeded(seed);
  }

  load(program) {
    const waits = s.waitsOf(program, program.steps);
    const order = [];
    while (order.length < waits.length) {
      const ready = [...waits.keys()].filter((i) => !order.includes(i) && waits[i].every((j) => order.includes(j)));
      order.push(this.random() < 0.6 ? ready.at(-1) : ready[Math.floor(this.random() * ready.length)]);
    }
    this.reordered += Number(order.some((step, i) => step !== i));
    return super.load({ ...program, steps: order.map((i) => program.steps[i]) });
  }
}

describe('streams', () => {
  test('a second recurrent layer starts while the first is at work', () => {
    const weights = () => ({ kernel: tensor([4, 4]), recurrentKernel: tensor([4, 4]) });
    const layer = (x) =>
      s.recurrent({ cell: 'simple', activation: 'tanh', backwards: false, x, ...weights() }).sequence;
    const program = programOf(graphFor(layer(layer(tensor([2, 64, 4])))));
    const depths = [];
    for (const waits of s.waitsOf(program, program.steps)) depths.push(1 + Math.max(0, ...waits.map((i) => depths[i])));
    expect(Math.max(...depths)).toBeLessThan(0.7 * program.steps.length);
  });

  test('independent chains get one each, and a single chain only one', () => {
    const [a, b, w] = [tensor([4, 4]), tensor([4, 4]), tensor([4, 4])];
    expect(streamsOf(programOf(graphFor(chain(a, w, 8))))).toBe(1);
    const program = programOf(graphFor(chain(a, w, 8), chain(b, w, 7)));
    expect(streamsOf(program)).toBe(2);
    const crossings = s
      .waitsOf(program, program.steps)
      .filter((waits, i) => waits.some((j) => program.steps[j].stream !== program.steps[i].stream));
    expect(crossings.length).toBeLessThanOrEqual(program.steps.length / 2);
  });

  test('are given up where they would take much more memory', () => {
    const w = tensor([4096, 4096]);
    const total = (x) => s.sum(chain(x, w, 4));
    expect(streamsOf(programOf(graphFor(total(tensor([8192, 4096])), total(tensor([8192, 4096])))))).toBe(1);
  });

  test('any order that the waits allow gives the same results', () => {
    let reordered = 0;
    for (const seed of seeds(120)) {
      const testCase = randomGraph(seed, 48);
      const [graph, data, device] = [graphOf(testCase), dataOf(testCase, seed), new ShufflingDevice(seed)];
      expect(runCompiled(device, graph, data), testCase.name).toEqual(runCompiled(new ReferenceDevice(), graph, data));
      reordered += device.reordered;
    }
    expect(reordered).toBeGreaterThan(20);
  });
});

describe('in the arena', () => {
  const w = tensor([64, 64]);
  const inPlace = (...outputs) => {
    const graph = graphFor(...outputs);
    const data = dataFor(graph);
    const expected = evaluate(graph, data);
    for (const [i, actual] of runCompiled(new ReferenceDevice(), graph, data).entries())
      expectClose(actual, expected[i], 'float32');
    return programOf(graph).steps.filter(({ inputs, outputs }) => outputs.some((id) => inputs.includes(id))).length;
  };

  test('an elementwise result takes the place of its last operand', () => {
    expect(inPlace(s.matmul(s.tanh(s.matmul(tensor([64, 64]), w)), w))).toBe(1);
  });

  test('but not of one that is read later, or at other positions', () => {
    const y = s.matmul(tensor([64, 64]), w);
    expect(inPlace(s.matmul(s.tanh(y), y))).toBe(0);
    expect(inPlace(s.matmul(s.add(y, s.transpose(y, [1, 0])), w))).toBe(0);
  });
});

describe('an update', () => {
  const [w, x] = [tensor([4, 4]), tensor([4, 4])];
  const kept = (...outputs) => programOf({ parameters: [w, x], outputs }, [{ input: 0, output: 0 }]).updates.length;

  test('is in place after the last read of the old value', () => {
    expect(kept(s.sub(w, s.matmul(x, w)))).toBe(1);
  });

  test('is not if the old value is read later, at other positions, or by a contraction', () => {
    const next = s.sub(w, x);
    expect(kept(next, s.matmul(next, w))).toBe(0);
    expect(kept(s.sub(w, s.transpose(w, [1, 0])))).toBe(0);
    expect(kept(s.matmul(w, x))).toBe(0);
  });

  test('waits for readers on other streams', () => {
    const reader = chain(x, w, 8);
    const late = s.add(w, 2);
    const program = programOf({ parameters: [w, x], outputs: [late, reader] }, [{ input: 0, output: 0 }]);
    const writer = program.steps.findIndex(({ outputs }) => outputs.includes(2));
    expect(program.updates).toHaveLength(1);
    expect(program.steps.findLastIndex(({ inputs }) => inputs.includes(0))).toBe(writer);
  });
});
