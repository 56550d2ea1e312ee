// The cases of whole models through ONNX Runtime and transformers.js.

import type { Case } from '../case.js';
import { DECODING, GENERATION } from './decoding.js';
import { FROM_TOKENS, pipelineCase } from './embeddings.js';
import { exportedCase, subjectOf } from './exported.js';
import { NEW_LENGTHS } from './new-lengths.js';
import { seededFloats, seededTokens } from './sessions.js';

const cube = (side: number): number[] => [side, side, side];

/** The shapes are those that exports.py exports. */
const matching = Object.entries({
  vit: subjectOf('vit', (seed, tiny) => seededFloats(tiny ? [3, 3, 32, 32] : [3, 3, 224, 224], seed)),
  unet3d: subjectOf('unet3d', (seed, tiny) => seededFloats([1, 1, ...cube(tiny ? 16 : 64)], seed)),
  lstm: subjectOf('lstm', (seed, tiny) => seededFloats([8, tiny ? 10 : 100, 256], seed)),
}).map(([name, subject]) =>
  exportedCase({ label: `export-${name}`, subject, precision: 'tf32', span: 'host to host' }),
);

const bert = (batch: number) => subjectOf('bert', (seed, tiny) => seededTokens([batch, tiny ? 12 : 128], seed));
const [bert1, bert32] = [bert(1), bert(32)];

const hostToHost = [
  { label: 'infer-bert-1', subject: bert1, ratio: 30 },
  { label: 'infer-bert-32', subject: bert32, ratio: 200 },
].map(({ ratio, ...row }) =>
  exportedCase({ ...row, precision: 'tf32', span: 'host to host', goal: { against: 'host', ratio } }),
);

const onDevice = (['tf32', 'fp16'] as const).map((precision) =>
  exportedCase({
    label: 'infer-bert-32-on-device',
    subject: bert32,
    precision,
    span: 'on the device',
    peer: { case: `infer-bert-32-${precision}`, way: 'compiled_graph' },
    goal: { against: 'peer', ratio: 1 },
  }),
);

export const ONNX_CASES: readonly Case[] = [
  pipelineCase('fp32'),
  pipelineCase('q8'),
  FROM_TOKENS,
  ...matching,
  ...hostToHost,
  ...onDevice,
  NEW_LENGTHS,
  DECODING,
  GENERATION,
];
