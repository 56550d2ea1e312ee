// The figures that a language case is judged by.

import { atLeast, atMost, type Bound, type Figure, judged, mean, ms } from '../figure.js';
import { figure, mebibytes } from '../report/format.js';
import { timingOf } from '../timing.js';
import type { Findings } from './job.js';
import type { PeerResult } from './measurement.js';

/** The first token comes with the prompt, and the second may compile a program. */
const EXEMPT_TOKENS = 2;

const MEBIBYTE = 2 ** 20;

export const steadyTimes = ({ times }: Findings): readonly number[] => times.slice(EXEMPT_TOKENS);

const tokenTime = (findings: Findings): number => mean(steadyTimes(findings));

export function token(findings: Findings, goal?: Bound): Figure {
  const [times, [first, second]] = [steadyTimes(findings), findings.times];
  const { median, slowest } = timingOf(times);
  const spread = `median ${ms(median)}, slowest ${ms(slowest)} (token ${times.indexOf(slowest) + EXEMPT_TOKENS + 1})`;
  const detail = `${spread}; the first two took ${ms(first)} and ${ms(second)}`;
  return judged({ name: 'a token, at the mean', unit: 'ms', value: tokenTime(findings), goal, detail });
}

export function speedOverPeer(findings: Findings, { time, missing }: PeerResult, least?: number): Figure {
  return judged({
    name: "speed over PyTorch's in fp16, compiled and graphed",
    unit: 'x',
    value: time && time.median / tokenTime(findings),
    goal: least === undefined ? undefined : atLeast(least),
    detail: time ? `it takes ${ms(time.median)}` : `it was not timed: ${missing}`,
  });
}

/** `bandwidth` is a copy's, in GB/s, and `least` a percentage of it. */
export function shareOfBandwidth(
  findings: Findings,
  what: string,
  bytes: number,
  bandwidth: number,
  least?: number,
): Figure {
  const reached = bytes / tokenTime(findings) / 1e6;
  return judged({
    name: `reading ${what}, of a copy's bandwidth`,
    unit: '%',
    value: (100 * reached) / bandwidth,
    goal: least === undefined ? undefined : atLeast(least),
    detail: `${mebibytes(bytes)} at ${figure(reached)} of ${figure(bandwidth)} GB/s`,
  });
}

/** A quantised model may hold 1.1 times its file, its cache and 300 MiB. */
export function memoryHeld({ memory }: Findings, fileBytes: number, cacheBytes: number, isBounded: boolean): Figure {
  const sizes = `the file has ${mebibytes(fileBytes)} and the cache ${mebibytes(cacheBytes)}`;
  return judged({
    name: 'memory reserved at the last token',
    unit: 'MiB',
    value: memory && memory.reserved / MEBIBYTE,
    goal: isBounded ? atMost((1.1 * fileBytes + cacheBytes) / MEBIBYTE + 300) : undefined,
    detail: memory ? `${mebibytes(memory.used)} used, ${mebibytes(memory.peak)} at the peak; ${sizes}` : sizes,
  });
}

/** The worst of the prompts' times over the peer's. */
export function promptsOverPeer({ times }: Findings, peers: readonly PeerResult[], most: number): Figure {
  const ratios = peers.flatMap(({ time }, i) => (time ? times[i] / time.median : []));
  const pairs = peers.map(
    ({ length, time }, i) => `${length}: ${figure(times[i])}/${time ? figure(time.median) : '-'}`,
  );
  return judged({
    name: "a new length: the worst time over PyTorch eager's",
    unit: 'x',
    value: ratios.length === peers.length ? Math.max(...ratios) : undefined,
    goal: atMost(most),
    detail: `${pairs.join(', ')} ms`,
  });
}

export const encoder = ({ encoder: alone, times }: Findings, most: number): Figure =>
  judged({
    name: 'the encoder, from host to host',
    unit: 'ms',
    value: alone,
    goal: atMost(most),
    detail: `within generate, it and the first token took ${ms(times[0])}`,
  });
