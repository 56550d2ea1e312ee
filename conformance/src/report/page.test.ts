import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { compared } from '../outcome.js';
import { timingOf } from '../timing.js';
import { chartOf } from './chart.js';
import { headlineChart } from './charts.js';
import { headlineOf } from './findings.js';
import { readReport } from './json.js';
import { mergedByMachine } from './merge.js';
import { pageOf } from './page.js';
import { slowdownsSince } from './slowdowns.js';

/** A headline case with Sinter's times and the peer's. */
function outcome(name, own, peer, { status = 'passed', way = 'compiled_graph' } = {}) {
  const row = { name, peer: { case: name, way }, goal: { against: 'peer', ratio: 0.97 } };
  const measured = { name, section: 'headline', status, error: 1e-3, tolerance: 5e-3, time: timingOf([own].flat()) };
  const peerName = way === 'eager' ? 'PyTorch eager' : 'PyTorch compiled, graphed';
  return compared(measured, row, peer ? [{ name: peerName, time: timingOf([peer].flat()) }] : []);
}

const report = (cases, device = 'H200') => ({ date: 'today', arguments: [], machine: { device, cpu: 'Xeon' }, cases });

test('the headline is the geometric mean and the lowest ratio of the right results, and names the others', () => {
  const cases = [
    outcome('a', 1, 8),
    outcome('b', 2, 1),
    outcome('wrong', 1, 99, { status: 'failed' }),
    outcome('c', 1),
  ];
  expect(headlineOf(cases)).toMatch(/^Over 2 cases, .* 2.00x .* lowest is 0.500x, on b. Left out.*: wrong, c.$/);
  const { text } = headlineChart(report(cases));
  expect(text).toContain('Geometric mean 2.00x over 2 of 4 cases');
  expect(text).not.toContain('wrong');
  expect(headlineChart(report([outcome('c', 1)]))).toBeUndefined();
});

test("a bar's length follows its ratio, on a linear axis from 0 or a logarithmic one from 1", () => {
  function widthsOf(ratios) {
    const { text } = chartOf({
      title: '',
      rows: ratios.map((ratio) => ({ label: 'a', bars: [{ series: '', ratio }] })),
    });
    return Array.from(text.matchAll(/<rect x="\d+" y="\d+" width="(\d+)"/g), ([, width]) => Number(width));
  }
  const [one, two] = widthsOf([1, 2, Number.NaN]);
  expect(two / one).toBeCloseTo(2, 1);
  const [tenth, ten, thousand] = widthsOf([0.1, 10, 1000]);
  expect([tenth / ten, thousand / ten].map(Math.round)).toEqual([1, 3]);
});

test('whatever a report says stays text, and the page loads nothing', () => {
  const odd = `<script src="x">'&\u0007`;
  const failed = { ...outcome('f', 1, 2, { status: 'failed' }), reason: odd, notes: [odd], parts: { [odd]: 1 } };
  const hosted = { ...outcome(`${odd}-tfjs-fp32`, 1, 2), section: undefined, host: { path: odd, milliseconds: 9 } };
  const skipped = { name: odd, status: 'skipped', reason: odd };
  const page = pageOf([{ ...report([outcome(`${odd}!`, 1, 2), failed, hosted, skipped], odd), arguments: [odd] }]);
  expect(page).not.toMatch(/<script|src="|href=|url\(/);
  expect(page).not.toContain('\u0007');
  expect(page).toContain('&#60;script src=&#34;x&#34;&#62;&#39;&#38;');
  expect(page.match(/<h3>[^<]*/g)).toEqual(['<h3>TensorFlow.js', '<h3>ONNX Runtime', '<h3>Notes']);
});

test('reports merge by machine, and the last that ran a case gives its figures and its place', () => {
  const merged = mergedByMachine([
    report([outcome('a', 1, 2), outcome('b', 1, 2)]),
    report([outcome('a', 1, 5)], 'H100'),
    report([outcome('a', 1, 3), { name: 'b', status: 'skipped' }]),
  ]);
  const found = merged.map(({ cases }) => cases.map(({ name, against }) => `${name} ${against.ratio}`));
  expect(found).toEqual([['b 2', 'a 3'], ['a 5']]);
});

test('a slowdown is a fall in the ratio that noise does not explain', () => {
  const since = (...now) => slowdownsSince([outcome('a', 1, 2), outcome('eager', 1, 2, { way: 'eager' })], now);
  expect(since(outcome('a', 3, 6))).toEqual([]);
  expect(since(outcome('a', 1.05, 2))).toEqual([]);
  expect(since(outcome('a', 1.1, 2))).toEqual([expect.stringMatching(/^SLOWER: a fell from 2.00x to 1.82x/)]);
  expect(since(outcome('a', [0.8, 1.1, 1.4], 2))).toEqual([]);
  expect(since(outcome('eager', 1.3, 2, { way: 'eager' }))).toEqual([]);
  expect(since(outcome('eager', 1.6, 2, { way: 'eager' }))).toHaveLength(1);
  expect(since(outcome('a', 1))).toEqual([expect.stringContaining('a was not timed')]);
  expect(since(outcome('new', 1, 2))).toEqual([expect.stringContaining('nothing was compared')]);
});

test('a report is read with its NaNs, and any other file is refused by name', () => {
  const folder = mkdtempSync(join(tmpdir(), 'sinter-report-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  function read(text) {
    writeFileSync(join(folder, 'r.json'), text);
    return readReport(join(folder, 'r.json'));
  }
  const right = outcome('a', 1, 2);
  const text = (cases) => JSON.stringify(report(cases));
  expect(read(`\uFEFF${text([{ ...right, error: 'NaN' }])}`).cases[0].error).toBeNaN();
  const peers = [{ name: 'PyTorch eager', missing: 'no room' }];
  expect(read(text([{ ...right, peers: undefined, rivals: peers }])).cases[0].peers).toEqual(peers);
  const broken = [{ ...right, time: { median: '1' } }, { ...right, peers: 3 }, { ...right, error: {} }, null];
  for (const wrong of ['', 'null', '[]', text([right]).slice(0, -9), ...broken.map((entry) => text([entry]))]) {
    expect(() => read(wrong)).toThrow(/r\.json/);
  }
});
