// The figures that a traffic case is judged by, from its traces.

import { atLeast, atMost, type Bound, type Figure, judged, mean, ms, under } from '../figure.js';
import type { Plateau, Trace } from './job.js';
import type { PeerTrace } from './peer.js';
import { EXEMPT_REQUESTS, median } from './plateau.js';
import type { Stall } from './stalls.js';

export const GOALS = {
  speedOverPeer: atLeast(1.5),
  newSizeOverWarmPeer: atMost(1.5),
  stallUntilFirstResult: under(100),
  stallAfterwards: under(20),
  excess: under(50),
  emptyStartOverPeer: atMost(2),
  warmStartOverPeer: atMost(1),
  longGraphStart: atMost(3000),
  hotOverWarmed: atMost(1.05),
  programs: atMost(8),
  movingOverStill: atMost(2),
  newLengthOverWarm: atMost(3),
} as const;

const TOO_FEW = 'there were too few requests';

/** The requests after the first that both sides made. */
function sharedRequests(own: Trace, peer: Trace): number[] {
  return [...own.times.keys()].filter((request) => request > 0 && peer.shapes[request] === own.shapes[request]);
}

const meanOver = (requests: readonly number[], times: readonly number[]): number =>
  mean(requests.map((request) => times[request]));

/** A figure that needs the peer's times. Without them, it still tells Sinter's. */
function againstPeer(
  head: Pick<Figure, 'name' | 'goal'>,
  own: Trace,
  peer: PeerTrace,
  compare: (requests: readonly number[], trace: Trace) => Pick<Figure, 'value' | 'detail'>,
): Figure {
  const later = own.times.slice(1);
  const requests = peer.trace ? sharedRequests(own, peer.trace) : [];
  const whole = later.length > 0 ? `Sinter's mean over ${later.length} requests is ${ms(mean(later))}` : TOO_FEW;
  if (!peer.trace || requests.length === 0) return judged({ ...head, unit: 'x', detail: whole });
  const { value, detail } = compare(requests, peer.trace);
  const rest = requests.length < later.length ? `; ${whole}` : '';
  return judged({ ...head, unit: 'x', value, detail: `${detail}, over ${requests.length} requests${rest}` });
}

export const speedOverPeer = (own: Trace, peer: PeerTrace): Figure =>
  againstPeer(
    { name: "mean request: speed over the peer's", goal: GOALS.speedOverPeer },
    own,
    peer,
    (requests, its) => {
      const [ours, theirs] = [own, its].map(({ times }) => meanOver(requests, times));
      return { value: theirs / ours, detail: `${ms(ours)} against ${ms(theirs)}` };
    },
  );

export const newSizeOverWarmPeer = (own: Trace, peer: PeerTrace): Figure =>
  againstPeer(
    { name: "new size: time over the warm peer's", goal: GOALS.newSizeOverWarmPeer },
    own,
    peer,
    (requests, its) => {
      const [ours, warm, cold] = [own.times, its.repeated ?? [], its.times].map((times) => meanOver(requests, times));
      return { value: ours / warm, detail: `${ms(ours)} against ${ms(warm)} (${ms(cold)} when new to it)` };
    },
  );

export const placeOf = ({ at, during }: Stall): string => `at ${(at / 1000).toFixed(2)} s, in ${during}`;

function longestStall(name: string, [longest]: readonly Stall[], goal?: Bound): Figure {
  return judged({ name, unit: 'ms', goal, value: longest?.milliseconds, detail: longest ? placeOf(longest) : TOO_FEW });
}

export const stallAfterwards = ({ stalls }: Trace, goal?: Bound): Figure =>
  longestStall('longest stall after the first result', stalls.afterwards, goal);

export const stallUntilFirstResult = (
  { stalls }: Trace,
  name = 'longest stall from import to the first result',
): Figure => longestStall(name, stalls.untilFirstResult, GOALS.stallUntilFirstResult);

const EXCESS = { name: 'largest excess of a request over its repeat', unit: 'ms', goal: GOALS.excess } as const;

export function largestExcess({ times, repeated = [], shapes }: Trace): Figure {
  const excesses = repeated.map((again, request) => (request < EXEMPT_REQUESTS ? -Infinity : times[request] - again));
  if (excesses.length <= EXEMPT_REQUESTS) return judged({ ...EXCESS, detail: TOO_FEW });
  const value = Math.max(...excesses);
  const worst = excesses.indexOf(value);
  const which = `request ${worst + 1} (${shapes[worst]}) took ${ms(times[worst])}, then ${ms(repeated[worst])}`;
  return judged({ ...EXCESS, value, detail: `${which}; the mean repeat took ${ms(mean(repeated))}` });
}

export function largestHotExcess({ slowest, milliseconds }: Plateau): Figure {
  if (!slowest) return judged({ ...EXCESS, detail: TOO_FEW });
  const detail = `repeat ${slowest.request} took ${ms(slowest.milliseconds)}`;
  return judged({ ...EXCESS, value: slowest.milliseconds - milliseconds, detail });
}

const startOf = ({ firstResult, created }: Trace): string => `${ms(firstResult)} (create ${ms(created)})`;

export function startOverPeer(cache: 'empty' | 'warm', own: Trace, { firstResult }: PeerTrace): Figure {
  return judged({
    name: `first result, ${cache} cache: time over the peer's`,
    unit: 'x',
    goal: cache === 'empty' ? GOALS.emptyStartOverPeer : GOALS.warmStartOverPeer,
    value: firstResult && own.firstResult / firstResult,
    detail: startOf(own) + (firstResult ? ` against ${ms(firstResult)}` : ''),
  });
}

export const longGraphStart = (own: Trace): Figure =>
  judged({
    name: 'first result, empty cache',
    unit: 'ms',
    goal: GOALS.longGraphStart,
    value: own.firstResult,
    detail: startOf(own),
  });

export function hotOverWarmed({ milliseconds, reachedAfter, windows }: Plateau, warmed: Plateau): Figure {
  const when =
    reachedAfter === undefined ? 'it did not stay there' : `there after ${(reachedAfter / 1000).toFixed(1)} s`;
  return judged({
    name: "hot shape: time over warmup's",
    unit: 'x',
    goal: GOALS.hotOverWarmed,
    value: milliseconds / warmed.milliseconds,
    detail: `${ms(milliseconds)} against ${ms(warmed.milliseconds)}, from ${ms(windows[0])}; ${when}`,
  });
}

export function programs({ usage, times, plateau }: Trace, goal?: Bound): Figure {
  const head = { name: 'programs compiled, hot shapes aside', unit: 'programs', goal } as const;
  if (!usage) return judged({ ...head, detail: 'the process gave no counts' });
  const span = plateau && times.length === 1 ? '' : `in ${times.length} requests, `;
  const detail = `${span}with ${usage.hotPrograms} more for hot shapes`;
  return judged({ ...head, value: usage.programsCompiled - usage.hotPrograms, detail });
}

/** The mean of the steps after the third whose sizes or offsets are new, over a mid-sized step that repeats. */
export function newOverStill({ times, shapes, plateau }: Trace, name: string, goal?: Bound): Figure {
  const fresh = times.filter((_, step) => step >= EXEMPT_REQUESTS && shapes.indexOf(shapes[step]) === step);
  if (!plateau || fresh.length === 0) return judged({ name, unit: 'x', goal, detail: TOO_FEW });
  const detail = `${ms(mean(fresh))} (median ${ms(median(fresh))}) against ${ms(plateau.milliseconds)}, over ${fresh.length} steps`;
  return judged({ name, unit: 'x', goal, value: mean(fresh) / plateau.milliseconds, detail });
}
