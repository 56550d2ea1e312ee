import type { Case } from './case.js';
import { CONTRACTION_CASES } from './contraction-cases.js';
import { ELEMENTWISE_CASES } from './elementwise-cases.js';
import { FUSION_CASES } from './fusion-cases.js';
import { INDEXING_CASES } from './indexing-cases.js';
import { BYTE_CASES, JOINED_CASES } from './joined-cases.js';
import { LINEAR_ATTENTION_CASES } from './linear-attention-cases.js';
import { QUANTIZED_CASES } from './quantized-cases.js';
import { REDUCTION_CASES } from './reduction-cases.js';
import { ROW_CASES } from './row-cases.js';
import { VIEW_CASES } from './view-cases.js';

export * from './case.js';
export * from './harness.js';
export { randomGraph } from './random-graph.js';
export { randomRows } from './random-rows.js';

/** Every primitive and dtype, for testing a device against `evaluate`. A name starts with its subject. */
export const CASES: readonly Case[] = [
  ...ELEMENTWISE_CASES,
  ...VIEW_CASES,
  ...REDUCTION_CASES,
  ...INDEXING_CASES,
  ...CONTRACTION_CASES,
  ...FUSION_CASES,
  ...ROW_CASES,
  ...QUANTIZED_CASES,
  ...BYTE_CASES,
  ...JOINED_CASES,
  ...LINEAR_ATTENTION_CASES,
];
