// A model that draws random numbers never repeats itself, so its runs on both sides are compared as two samples.

import { decode, type Precision, sameShape } from '@sinter/core';
import type { NamedArray, Run } from '../models/model.js';
import { type Comparison, compare } from './comparison.js';

/** With this many, even a single random number fails by chance only about once in 500 benches. */
const DRAWS = 12;

/** How far the two sides' spreads may differ, as a ratio. */
const MAX_SPREAD_RATIO = 3;

/** For each output, its value in each of several runs on one request. Those that agree with the first are the first. */
export async function drawOutputs(
  run: Run,
  request: readonly NamedArray[],
  precision: Precision,
): Promise<NamedArray[][]> {
  const draws = (await run(request)).map((first) => [first]);
  for (let turn = 1; turn < DRAWS; turn++) {
    for (const [i, output] of (await run(request)).entries())
      draws[i].push(compare(output, draws[i][0], precision).ok ? draws[i][0] : output);
  }
  return draws;
}

const varies = (draws: readonly NamedArray[]): boolean => draws.some((draw) => draw !== draws[0]);

const numbersOf = ({ data, dtype }: NamedArray): Float64Array =>
  Float64Array.from(decode(data, dtype) as ArrayLike<number>, Number);

/** What can be compared of outputs whose shapes differ, as the lengths of speech do: their sizes and their loudness. */
function outlineOf(output: NamedArray): Float64Array {
  const numbers = numbersOf(output);
  const energy = numbers.reduce((sum, x) => sum + x * x, Number.MIN_VALUE);
  return Float64Array.of(Math.log(numbers.length + 1), Math.log(energy / (numbers.length + 1)) / 2);
}

function meanDistance(these: readonly Float64Array[], those: readonly Float64Array[]): number {
  const distance = (a: Float64Array, b: Float64Array): number =>
    Math.sqrt(a.reduce((sum, x, i) => sum + (x === b[i] ? 0 : (x - b[i]) ** 2), 0));
  const all = these.flatMap((a) => those.flatMap((b) => (a === b ? [] : distance(a, b))));
  return all.reduce((sum, each) => sum + each) / all.length;
}

/** Compares by the energy distance, in units of the distance between two of the host's own runs. */
function compareSamples(ours: readonly NamedArray[], theirs: readonly NamedArray[]): Comparison {
  const [{ name, shape }] = theirs;
  const isOneShape = [...ours, ...theirs].every((output) => sameShape(output.shape, shape));
  const [a, b] = [ours, theirs].map((draws) => draws.map(isOneShape ? numbersOf : outlineOf));
  const unit = meanDistance(b, b);
  const spread = meanDistance(a, a) / unit;
  const error = Math.max(0, (2 * meanDistance(a, b)) / unit - spread - 1);
  const ok = error <= 1 && spread <= MAX_SPREAD_RATIO && spread >= 1 / MAX_SPREAD_RATIO;
  const compared = `random, so ${isOneShape ? '' : 'the sizes and magnitudes of '}${DRAWS} runs were compared roughly`;
  const detail = `${compared}: distance ${error.toFixed(2)}, allowed 1; spread ${spread.toFixed(2)} times the host's`;
  return { name, ok, error, tolerance: 1, random: true, detail };
}

/** Compares `draws` of Sinter's with the host's results. The host is run again only if they differ. */
export async function compareWithHost(
  draws: readonly NamedArray[][],
  baseline: Run,
  request: readonly NamedArray[],
  precision: Precision,
): Promise<Comparison[]> {
  const references = await baseline(request);
  const exact = draws.map((ours, i) => {
    const all = [...new Set(ours)].map((draw) => compare(draw, references[i], precision));
    return all.find(({ ok }) => !ok) ?? all[0];
  });
  if (exact.every(({ ok }, i) => ok || !varies(draws[i]))) return exact;
  const theirs = await drawOutputs(baseline, request, precision);
  return exact.map((found, i) => (found.ok || !varies(theirs[i]) ? found : compareSamples(draws[i], theirs[i])));
}
