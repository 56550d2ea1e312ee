// What the terminal says of a traffic case, besides its figures.

import { placeOf } from '../traffic/figures.js';
import type { Traffic } from '../traffic/measurement.js';
import type { PeerTrace } from '../traffic/peer.js';
import { figure, mebibytes, scientific } from './format.js';

/** Shorter stalls are left to the JSON. */
const MIN_LISTED_STALL = 5;

function peerLineOf({ trace, missing, savedAt }: PeerTrace): string {
  const name = "The peer, ONNX Runtime's CUDA provider,";
  if (!trace) return `${name} was not timed: ${missing}`;
  const [start, later] = [trace.stalls.untilFirstResult, trace.stalls.afterwards].map(([longest]) =>
    figure(longest?.milliseconds ?? 0),
  );
  const error = trace.error === undefined ? '' : `, and has an error of ${scientific(trace.error)}`;
  return `${name} stalls for ${start} ms and then ${later} ms${error}${savedAt ? ` (as timed at ${savedAt})` : ''}`;
}

export function trafficRemarksOf({ trace: { stalls, usage, peakResident, notes = [] }, peer }: Traffic): string[] {
  const listed = [...stalls.untilFirstResult, ...stalls.afterwards].filter(
    ({ milliseconds }) => milliseconds >= MIN_LISTED_STALL,
  );
  const { used = 0, peak = 0, reserved = 0 } = usage?.memory ?? {};
  return [
    `Memory: ${mebibytes(used)} used, ${mebibytes(peak)} at the peak, ${mebibytes(reserved)} reserved; ${mebibytes(peakResident)} on the host`,
    ...(peer ? [peerLineOf(peer)] : []),
    ...notes,
    ...listed.map((stall) => `A stall of ${figure(stall.milliseconds)} ms ${placeOf(stall)}`),
  ];
}
