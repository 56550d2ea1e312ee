import { generateWork, promptsWork, sessionWork } from './decoder-work.js';
import type { Findings, Job } from './job.js';
import { writeReference } from './reference.js';
import { whisperWork } from './whisper-work.js';

const WORKS = { generate: generateWork, session: sessionWork, prompts: promptsWork, reference: writeReference };

export const findingsOf = (job: Job): Promise<Findings> =>
  job.work === 'whisper' ? whisperWork(job) : WORKS[job.work](job);
