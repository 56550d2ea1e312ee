import { expect, test } from 'vitest';
import { compared } from '../outcome.js';
import { GOALS, largestExcess, newOverStill, newSizeOverWarmPeer, programs, speedOverPeer } from './figures.js';

const traceOf = (times, rest = {}) => ({ times, shapes: times.map((_, i) => `${i}`), ...rest });

test('means leave out the first request, and cover those that both sides made', () => {
  const own = traceOf([900, 1, 3, 50]);
  const trace = traceOf([500, 4, 4], { repeated: [9, 1, 1] });
  expect(speedOverPeer(own, { trace })).toMatchObject({ value: 2, met: true });
  expect(newSizeOverWarmPeer(own, { trace })).toMatchObject({ value: 2, met: false });
  expect(speedOverPeer(own, { trace: { ...trace, shapes: ['a', 'b', 'c'] } }).met).toBeUndefined();
  expect(speedOverPeer(own, { missing: 'absent' }).met).toBeUndefined();
});

test('the largest excess spares three requests, and names its own', () => {
  const found = largestExcess(traceOf([900, 900, 900, 100, 70], { repeated: [1, 1, 1, 90, 10] }));
  expect(found).toMatchObject({ value: 60, met: false, detail: expect.stringMatching(/^request 5 /) });
});

test('only steps of new shapes count against a still one', () => {
  const own = traceOf([90, 90, 90, 4, 1, 8], { shapes: [...'abcdae'], plateau: { milliseconds: 2 } });
  expect(newOverStill(own, 'ratio').value).toBe(3);
});

test('programs for hot shapes are not counted, and a wrong result meets no goal', () => {
  const figures = [programs(traceOf([1], { usage: { programsCompiled: 10, hotPrograms: 2 } }), GOALS.programs)];
  const metIf = (status) => compared({ status, time: {}, traffic: { figures } }, {}, []).traffic.figures[0].met;
  expect([metIf('passed'), metIf('failed')]).toEqual([true, false]);
});
