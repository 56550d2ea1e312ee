// ONNX Runtime's CUDA provider on a case's requests.

import { messageOf } from '@sinter/core';
import type { Context } from '../cases/case.js';
import type { Job, OnnxWork, Trace } from './job.js';
import { withEmptyCaches } from './launch.js';

export interface PeerTrace {
  readonly trace?: Trace;
  /** From `create` to the first result, in the quicker of two processes that share the driver's cache. */
  readonly firstResult?: number;
  /** Why it was not timed. */
  readonly missing?: string;
  /** The date of the report that it was taken from, if it was timed in another run. */
  readonly savedAt?: string;
}

export function timePeer(job: Job<OnnxWork>, provider = 'cuda'): Promise<PeerTrace> {
  const work = { ...job.work, provider };
  return withEmptyCaches(async (launch): Promise<PeerTrace> => {
    const trace = await launch({ ...job, work, profile: false });
    const second = await launch({ ...job, work, profile: false, schedule: 'once', count: 1, checksParity: false });
    return { trace, firstResult: Math.min(trace.firstResult, second.firstResult) };
  }).catch((error: unknown) => ({ missing: messageOf(error).split('\n')[0].slice(0, 300) }));
}

export async function peerOf(
  name: string,
  job: Job<OnnxWork>,
  { onGpu, timesPeers, traffic }: Context,
): Promise<PeerTrace> {
  if (traffic?.savedPeers) return traffic.savedPeers[name] ?? { missing: 'it was not saved' };
  if (!onGpu || !timesPeers) return { missing: onGpu ? 'it was not asked for' : 'it needs a GPU' };
  return timePeer({ ...job, count: Math.min(job.count, traffic?.peerRequests ?? Infinity) });
}
