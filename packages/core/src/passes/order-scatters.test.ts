import { evaluate } from '@sinter/cpu';
import { expect, test } from 'vitest';
import * as s from '../index.js';
import { checked, checkOnRandomGraphs, dataFor, graphFor, tensor } from '../testing/graphs.js';
import { orderScatters } from './order-scatters.js';

const INDICES = [3, 0, 3, -1, 3, 9, 0, 3, 3, -1, 2];

test.each(['sum', 'prod', 'max', 'min'])('no two rows of a %s meet, and the result is the same', (combiner) => {
  const graph = graphFor(s.scatter(combiner, tensor([5, 2, 3]), tensor([11], 'int32'), tensor([11, 2, 3])));
  const data = dataFor(graph).with(1, Int32Array.from(INDICES));
  const { parameters, outputs } = checked(orderScatters, graph, { data });
  const [targets] = evaluate({ parameters, outputs: [outputs[0].inputs[1]] }, data);
  expect([...targets].filter((target) => target >= 0)).toEqual([0, 2, 3, 9]);
});

test('only a deterministic program pays for it', () => {
  const graph = graphFor(s.scatter('sum', tensor([5]), tensor([11], 'int32'), tensor([11])));
  const sorts = (deterministic) =>
    s
      .complete(s.compileGraph(graph, { deterministic }))
      .main.program.steps.some(({ body }) => s.describeStep(body).ops === 'argsort');
  expect([sorts(false), sorts(true)]).toEqual([false, true]);
});

test('changes no result of random graphs', () => checkOnRandomGraphs(orderScatters));
