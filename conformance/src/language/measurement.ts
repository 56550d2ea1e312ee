// What every language case starts from and ends with.

import type { Peer } from '../baselines/peers.js';
import type { Context, Measurement, PeerTime } from '../cases/case.js';
import { type Figure, ms } from '../figure.js';
import { cpuProfilesOf, inNewProcess, withEmptyCacheFolder } from '../new-process.js';
import { timingOf } from '../timing.js';
import type { Findings, Job } from './job.js';
import { findingsOf } from './work.js';

const CHILD = new URL('./child.js', import.meta.url);
const PATIENCE_MILLISECONDS = 600_000;

/** PyTorch's time for the case of peers.py that `name` gives. */
export interface PeerResult extends PeerTime {
  readonly length?: number;
}

/** A language case's part of the report. */
export interface Language {
  readonly figures: readonly Figure[];
  readonly remarks: readonly string[];
  /** Each token's time, or each prompt's. */
  readonly times: readonly number[];
  readonly peers: readonly PeerResult[];
}

/** Does a job in a new process with empty caches. */
export function launch(name: string, job: Job, context: Context): Promise<Findings> {
  if (context.inProcess && !context.onGpu) return findingsOf(job);
  const cpuProfiles = job.work === 'reference' ? undefined : cpuProfilesOf(name, context);
  return withEmptyCacheFolder((env) =>
    inNewProcess<Findings>(CHILD, job, { env, cpuProfiles, timeout: PATIENCE_MILLISECONDS }),
  );
}

export async function peerResultOf(peer: Peer, { onGpu, peers }: Context, length?: number): Promise<PeerResult> {
  const missing = onGpu ? 'it was not asked for' : 'it needs a GPU';
  return { name: peer.case, length, ...(onGpu && peers ? await peers.time(peer.case, peer.way, length) : { missing }) };
}

/** `timed` are the times whose median stands in the main table. */
export function measurementOf(
  { error, problems, notes = [], times, loaded, programsCompiled, profiles = [] }: Findings,
  timed: readonly number[],
  figures: readonly Figure[],
  peers: readonly PeerResult[] = [],
): Measurement {
  const remarks = [
    `Loaded in ${ms(loaded)}; ${programsCompiled} programs compiled`,
    ...notes,
    ...profiles.flatMap(({ title, summary }) => [title, summary]),
  ];
  return {
    error,
    problems,
    time: timingOf(timed),
    profile: profiles.map(({ title, steps }) => `${title}\n\n${steps}\n`).join('\n'),
    language: { figures, remarks, times, peers },
  };
}
