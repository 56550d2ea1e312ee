// The CPU provider's logits for a passage. They are kept beside the model.

import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { bytesOf } from '@sinter/core';
import * as ort from 'onnxruntime-node';
import { relativeError } from '../parity.js';
import { writeAtomically } from '../paths.js';
import { Conversation, rowOf, seededIds } from './conversation.js';
import type { DecoderJob, Findings, Passage } from './job.js';
import { modelIn } from './models/folder.js';

const KEPT_POSITIONS = 16;

/** The last position and others evenly before it, in order. */
export function keptPositions({ length }: Passage): number[] {
  const stride = Math.ceil(length / KEPT_POSITIONS);
  return Array.from({ length: Math.ceil(length / stride) }, (_, i) => length - 1 - i * stride).reverse();
}

export const referencePath = ({ folder, passage }: DecoderJob): string =>
  join(folder, `logits-${passage.past}-${passage.length}.f32`);

export async function writeReference(job: DecoderJob): Promise<Findings> {
  const { folder, decoder, passage } = job;
  // Several models' references are made side by side.
  const intraOpNumThreads = Math.ceil(availableParallelism() / 2);
  const options = {
    executionProviders: ['cpu'],
    intraOpNumThreads,
    extra: { session: { intra_op: { allow_spinning: '0' } } },
  };
  const session = await ort.InferenceSession.create(modelIn(folder, decoder), options);
  try {
    const logits = await new Conversation(session, decoder, passage.past).step(seededIds(decoder, passage.length));
    writeAtomically(referencePath(job), Buffer.concat(keptPositions(passage).map((at) => bytesOf(rowOf(logits, at)))));
    return { error: 0, times: [], loaded: 0 };
  } finally {
    await session.release();
  }
}

/** The worst error of the kept positions' logits. */
export function errorAgainstReference(job: DecoderJob, logitsAt: (position: number) => Float32Array): number {
  const expected = new Float32Array(new Uint8Array(readFileSync(referencePath(job))).buffer);
  const size = job.decoder.architecture.vocabulary;
  const errors = keptPositions(job.passage).map((at, i) =>
    relativeError(logitsAt(at), expected.subarray(i * size, (i + 1) * size)),
  );
  return Math.max(...errors);
}
