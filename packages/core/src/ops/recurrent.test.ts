import { evaluate, ReferenceDevice } from '@sinter/cpu';
import { expect, test } from 'vitest';
import { caseOf, dataOf, expectClose, graphOf, input, runCompiled } from '../../../cpu/src/testing/cases.js';
import { complete } from '../coroutine.js';
import { concat } from '../primitives/views.js';
import { compileGraph } from '../program/compile.js';
import { targetWith } from '../target.js';
import { parameter } from '../value.js';
import { narrow } from './layout.js';
import { recurrent, recurrentGradients } from './recurrent.js';

const of = (...shape) => parameter({ shape, dtype: 'float32' });
const lstm = {
  cell: 'lstm',
  activation: 'tanh',
  gateActivation: 'sigmoid',
  backwards: false,
  x: of(2, 5, 3),
  kernel: of(3, 16),
  recurrentKernel: of(4, 16),
} as const;

test('results and gradients have the shapes of the layer', () => {
  const { sequence, states } = recurrent(lstm);
  expect([sequence, ...states].map(({ shape }) => `${shape}`)).toEqual(['2,5,4', '2,4', '2,4']);
  const { x, kernel, recurrentKernel, bias, states: initial } = recurrentGradients(lstm, { sequence, states: [] });
  const shapes = [x, kernel, recurrentKernel, bias, ...initial].map(({ shape }) => `${shape}`);
  expect(shapes).toEqual(['2,5,3', '3,16', '4,16', '16', '2,4', '2,4']);
});

test.each([
  [{ x: of(2, 0, 3) }, 'lstm: it takes [batch, time, features], not [2,0,3]'],
  [{ cell: 'gru' }, 'gru: the kernel must be [3,12], not [3,16]'],
  [{ mask: of(5, 2) }, 'the mask must be [2,5], not [5,2]'],
  [{ states: [of(2, 4)] }, 'it takes 2 initial states, not 1'],
])('what does not fit is named: %#', (change, message) => {
  expect(() => recurrent({ ...lstm, ...change })).toThrow(message);
});

test('the fused LSTM and its decomposition give what the unrolled layer does', () => {
  const inputs = [[2, 5, 3], [3, 16], [4, 16], [16], [2, 4], [2, 4]].map((shape) => input(shape));
  const graph = (differentiated) =>
    graphOf(
      caseOf('lstm', inputs, (x, kernel, recurrentKernel, bias, ...states) => {
        const result = recurrent(
          { ...lstm, backwards: true, x, kernel, recurrentKernel, bias, states },
          differentiated,
        );
        return [result.sequence, ...result.states];
      }),
    );
  const data = dataOf({ inputs });
  const expected = evaluate(graph(true), data);
  for (const fused of [[], ['lstm']]) {
    const kinds = complete(compileGraph(graph(false), 'fp32', targetWith(fused))).main.program.steps.map(
      ({ body }) => body.nodes.at(-1).op.kind,
    );
    expect(kinds.includes('lstm')).toBe(fused.length > 0);
    const results = runCompiled(Object.assign(new ReferenceDevice(), { fused }), graph(false), data);
    for (const [i, actual] of results.entries()) expectClose(actual, expected[i], 'float32');
  }
});

test('a sequence of several spans gives the results and gradients that its halves do in turn', () => {
  const inputs = [input([2, 20, 3]), input([3, 16]), input([4, 16]), input([2, 20, 4])];
  const whole = caseOf('whole', inputs, (x, kernel, recurrentKernel, sequence) => {
    const layer = { ...lstm, x, kernel, recurrentKernel };
    return [recurrent(layer, true).sequence, recurrentGradients(layer, { sequence, states: [] }).x];
  });
  const halves = caseOf('halves', inputs, (x, kernel, recurrentKernel, sequence) => {
    const first = { ...lstm, x: narrow(x, 1, 0, 10), kernel, recurrentKernel };
    const second = { ...first, x: narrow(x, 1, 10, 10), states: recurrent(first, true).states };
    const late = recurrentGradients(second, { sequence: narrow(sequence, 1, 10, 10), states: [] });
    const early = recurrentGradients(first, { sequence: narrow(sequence, 1, 0, 10), states: late.states });
    const results = [first, second].map((layer) => recurrent(layer, true).sequence);
    return [concat(results, 1), concat([early.x, late.x], 1)];
  });
  const expected = evaluate(graphOf(halves), dataOf(halves));
  for (const [i, actual] of runCompiled(new ReferenceDevice(), graphOf(whole), dataOf(whole)).entries()) {
    expectClose(actual, expected[i], 'float32');
  }
});
