// The language section: tokens and prompts, in new processes with empty caches and no `warmup`.

import type { Case } from '../cases/case.js';
import { generateCase, longCase, promptsCase, sessionCase, tensorCase } from './decoder-cases.js';
import { WHISPER_CASE } from './whisper-case.js';

export const LANGUAGE_CASES: readonly Case[] = [
  generateCase({ size: '135m', form: 'fp16', overPeer: 1.7 }),
  generateCase({ size: '1b', form: 'fp16', overPeer: 1.15, needsGpu: true }),
  generateCase({ size: '1b', form: 'q4f16', overPeer: 2.2 }),
  generateCase({ size: '8b', form: 'q4f16', bandwidth: 60, passage: { past: 0, length: 48 }, needsGpu: true }),
  generateCase({ size: '600m', form: 'q4f16', design: 'qwen3' }),
  generateCase({ size: '135m', form: 'fp16', design: 'plain' }),
  sessionCase({ size: '135m', form: 'fp16', overPeer: 1 }),
  sessionCase({ size: '1b', form: 'fp16', overPeer: 1, needsGpu: true }),
  longCase({ size: '1b', form: 'fp16', keys: 8192, bandwidth: 65 }),
  promptsCase({ size: '135m', form: 'fp16', most: 1, passage: { past: 0, length: 2048 }, needsGpu: true }),
  promptsCase({ size: '1b', form: 'fp16', most: 1, needsGpu: true }),
  promptsCase({ size: '1b', form: 'q4f16', most: 1.5 }),
  WHISPER_CASE,
  tensorCase({ size: '135m', form: 'fp16', needsGpu: true }),
  tensorCase({ size: '1b', form: 'q4f16' }),
];
