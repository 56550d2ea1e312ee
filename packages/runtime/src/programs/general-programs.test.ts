// Random graphs, each compiled once and run at many sizes, against exact programs on the reference device.

import * as s from '@sinter/core';
import { ReferenceDevice } from '@sinter/cpu';
import { describe, expect, test } from 'vitest';
import { seeded } from '../../../cpu/src/testing/case.js';
import { expectClose, runCompiled } from '../../../cpu/src/testing/harness.js';
import { DEVICES } from '../../../cuda/src/testing/devices.js';
import { Runtime } from '../runtime.js';
import { Scope } from '../testing/scope.js';
import { NUMBERS, sizedGraph } from '../testing/sized-graphs.js';

const CALLS = 9;

function withGradients(outputs, inputs) {
  const tape = new s.Tape(inputs);
  const loss = outputs
    .map((y) => s.sum(s.mul(y, s.cast(s.rem(s.reshape(s.iota(y.size), y.shape), 3), y.dtype))))
    .reduce((a, b) => s.add(a, b));
  tape.note([loss], (value) => inputs.includes(value));
  // A gradient may cancel to nearly nothing, where a relative error means little.
  const gradients = tape.gradients([loss], [s.full([], 1, 'float32')]).flatMap((dx) => (dx ? s.add(dx, 9) : []));
  return [...outputs, ...gradients];
}

/** The inputs of one call, and what its exact program gives for them. */
function exactCall(graph, numbers, finish = (outputs) => outputs) {
  const parameters = [];
  const input = (shape) => parameters[parameters.push(s.parameter({ shape, dtype: 'float32' })) - 1];
  const outputs = finish(graph.build(numbers, input), parameters);
  const next = seeded(parameters.length);
  const data = parameters.map(({ size }) => Float32Array.from({ length: size }, () => Math.floor(next() * 7) - 3));
  return { parameters, outputs, data, expected: runCompiled(new ReferenceDevice(), { parameters, outputs }, data) };
}

function expectResults(scope, results, { outputs, expected }, tolerance, label) {
  expect(
    results.map(({ shape }) => shape),
    label,
  ).toEqual(outputs.map(({ shape }) => shape));
  for (const [i, result] of results.entries()) {
    expectClose(scope.runtime.read(scope.own(result)), expected[i], 'float32', tolerance, `${label}, output ${i}`);
  }
  scope.releaseAll();
}

/** As the ONNX provider works: the graph is built on variables. */
function checkDeclared(scope, seed) {
  const { runtime } = scope;
  const graph = sizedGraph(seed);
  const precision = seed % 4 === 0 ? 'fp32' : 'tf32';
  const programs = runtime.newPrograms('A random graph', { precision });
  let served = 0;
  for (const numbers of graph.calls(CALLS)) {
    const exact = exactCall(graph, numbers);
    const call = {
      key: numbers.join(),
      numbers,
      isOpen: true,
      *trace(pattern) {
        const variable = (number, i) =>
          i >= NUMBERS - 2 || number > 0 ? pattern.variable(`n${i}`, Number(i < NUMBERS - 2)) : 0;
        const sizes = pattern ? numbers.map((number, i) => pattern.expect(variable(number, i))) : numbers;
        let outputs;
        const traced = yield* runtime.graphOf(function* (_, found) {
          yield;
          outputs = graph.build(sizes, (dims, isWeight) =>
            found.add({ dims, dtype: 'float32' }, isWeight ? 'weight' : 'input'),
          );
          return outputs;
        });
        return { ...traced, outputs };
      },
    };
    const known = programs.find(call);
    const program = programs.obtain(call);
    const inputs = exact.parameters.map(({ shape }, i) => scope.tensor(exact.data[i], shape));
    const results = programs.run(call, program, runtime.resolve(inputs)).map((storage, i) => {
      const { dims, dtype } = program.traced.outputs[i];
      return runtime.wrap({ shape: program.binding?.shapeOf(dims) ?? dims, dtype }, storage);
    });
    const label = `seed ${seed} at ${numbers}`;
    expect(program.plan.pins.join(), label).not.toMatch(/no general form|pins/);
    expectResults(scope, results, exact, precision === 'fp32' ? 1e-5 : 1e-3, label);
    if (known?.binding) served++;
  }
  programs.dispose();
  return served;
}

/** As lazy work and `compile` do: each call is recorded with plain numbers, gradients included. */
function checkRecorded(scope, seed) {
  const { runtime } = scope;
  const graph = sizedGraph(seed);
  const family = runtime.newFamily('A random graph');
  const before = scope.compiled;
  // Sizes of 1 and offsets of 0 change what is recorded, so most calls here have none.
  const calls = graph.calls(CALLS).map((numbers, i) => (i < CALLS - 3 ? numbers.map((number) => number + 2) : numbers));
  for (const numbers of calls) {
    const exact = exactCall(graph, numbers, withGradients);
    const record = (placeholders) => {
      const left = [...placeholders];
      return withGradients(
        graph.build(numbers, () => left.shift()),
        placeholders,
      );
    };
    const compiled = runtime.compile(record, exact.parameters, 'fp32', family);
    const results = compiled.run(exact.parameters.map(({ shape }, i) => scope.tensor(exact.data[i], shape)));
    const label = `seed ${seed} at ${numbers}`;
    expect(compiled.explain()[0]?.pins?.join() ?? '', label).not.toMatch(/no general form/);
    expectResults(scope, results, exact, 1e-4, label);
    compiled.dispose();
  }
  family.dispose();
  return CALLS - (scope.compiled - before);
}

const PLACES = [{ where: 'reference device', open: () => new ReferenceDevice(), graphs: 100 }, ...DEVICES];

describe.each(PLACES)('on the $where', ({ open, graphs = 6 }) => {
  const [from, to] = (process.env.RANDOM_SEEDS ?? `0-${graphs}`).split('-').map(Number);
  const seeds = s.axesUpTo(to - from).map((i) => from + i);
  const served = { declared: 0, recorded: 0 };
  let scope;

  test.each(seeds)('random graph %i is right at every size, and so are its gradients', { timeout: 0 }, (seed) => {
    scope ??= new Scope(new Runtime(open()));
    served.declared += checkDeclared(scope, seed);
    served.recorded += checkRecorded(scope, seed);
  });

  test('general programs served those calls', () => {
    // The first call compiles, and so may the last, which has a size of 0.
    expect(served.declared / (CALLS * seeds.length)).toBeGreaterThan(0.7);
    expect(served.recorded / (CALLS * seeds.length)).toBeGreaterThan(0.2);
  });
});
