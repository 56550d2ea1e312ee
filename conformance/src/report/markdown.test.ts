import { expect, test } from 'vitest';
import { atMost, judged } from '../figure.js';
import { timingOf } from '../timing.js';
import { withTables } from './markdown.js';

const region = (pattern, text = 'old\n') => `<!-- cases: ${pattern} -->\n${text}<!-- end -->\n`;
const outcome = (name, rest) => ({ name, status: 'passed', error: 1e-3, time: timingOf([2]), ...rest });
const on = (...cases) => [{ machine: { device: 'H100' }, cases }];

test('a table is written from the cases that it names, and the rest of the page stays', () => {
  const against = { name: 'PyTorch', milliseconds: 1, ratio: 0.5 };
  const machines = on(outcome('infer-a', { against, goal: { ratio: 1.05, met: false } }), outcome('train-a'));
  const table = `
| Case    |  Sinter | Against | Its time |                  Ratio |  Error |
| ------- | ------: | ------: | -------: | ---------------------: | -----: |
| infer-a | 2.00 ms | PyTorch |  1.00 ms | **0.500×** (goal 1.05) | 1.0e-3 |

On H100.

`;
  const page = (text) => `# Title\n${region('^infer', text)}Words\n${region('^other')}`;
  expect(withTables(page(), machines)).toBe(page(table));
});

test('cases with several figures get a column each', () => {
  const stall = (value) => ({ figures: [judged({ name: 'stall', unit: 'ms', value, goal: atMost(20), detail: '' })] });
  const machines = on(
    outcome('traffic-a-tfjs-tf32', { traffic: stall(5) }),
    outcome('traffic-b-tfjs-tf32', { traffic: stall(25) }),
  );
  const lines = withTables(region('traffic'), machines).replace(/ +/g, ' ').split('\n');
  expect([lines[2], lines[5]]).toEqual(['| | a | b |', '| stall | 5.00 ms | **25.0 ms** (goal 20) |']);
});

test('a failed case, and a page with no table, are refused', () => {
  const machines = on(outcome('a', { status: 'failed', reason: 'too large an error' }));
  expect(() => withTables(region('a'), machines)).toThrow('a failed');
  expect(() => withTables('# Title\n', machines)).toThrow('The page has no');
});
