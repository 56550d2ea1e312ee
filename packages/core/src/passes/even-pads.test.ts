import { ReferenceDevice } from '@sinter/cpu';
import { expect, test } from 'vitest';
import { caseOf, checkCase, graphOf, input } from '../../../cpu/src/testing/cases.js';
import { complete } from '../coroutine.js';
import { compileGraph, convFilter } from '../index.js';

test.each([
  { pads: [0, 1], places: 4, steps: ['pad', 'convFilter'] },
  { pads: [2, 0], places: 4, steps: ['pad', 'convFilter'] },
  { pads: [1, 0], places: 4, steps: ['convFilter'] },
  { pads: [1, 1], places: 4, steps: ['convFilter'] },
])('a filter gradient with pads $pads reaches the device with even ones', ({ pads, places, steps }) => {
  const testCase = caseOf('gradient', [input([2, 8, 3]), input([2, places, 5])], (x, dy) =>
    convFilter(x, dy, [5, 3, 3], { strides: [2], pads: [pads] }),
  );
  const ops = complete(compileGraph(graphOf(testCase), 'fp32')).main.program.steps.map(
    ({ body }) => body.nodes.at(-1).op,
  );
  expect(ops.map(({ kind }) => kind)).toEqual(steps);
  const [[before, after]] = ops.at(-1).pads;
  expect(before).toBe(after);
  checkCase(new ReferenceDevice(), testCase);
});
