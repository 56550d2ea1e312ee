import { generateWork, promptsWork, sessionWork } from './decoder-work.js';
import type { Findings, Job } from './job.js';
import { writeReference } from './reference.js';
import { whisperWork } from './whisper-work.js';

const WORKS = { generate: generateWork, session: sessionWork, prompts: promptsWork, reference: writeReference };

export async function findingsOf(job: Job): Promise<Findings> {
  // The other works' processes have no need of the tensor API.
  if (job.work === 'tensor') return (await import('./tensor-work.js')).tensorWork(job);
  return job.work === 'whisper' ? whisperWork(job) : WORKS[job.work](job);
}
