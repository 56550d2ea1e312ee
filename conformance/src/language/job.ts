// What the suite asks of a language process, and what comes back. All of it is plain data.

import type { MemoryReport } from '@sinter/core';
import type { Remarks } from '../new-process.js';
import type { Decoder } from './models/architectures.js';

/**
 * One run of a decoder whose logits are compared: `length` seeded tokens after a cache of `past` seeded keys. The CPU
 * provider takes them at once.
 */
export interface Passage {
  readonly past: number;
  readonly length: number;
}

export interface DecoderJob {
  /**
   * - `generate`: `tokens` tokens after the prompt, through accelerated `generate`.
   * - `session`: the same through a loop of `session.run`, with the logits brought to the host.
   * - `prompts`: `generate`, for one token after a prompt of each of `lengths`.
   * - `reference`: writes the CPU provider's logits for the passage.
   */
  readonly work: 'generate' | 'session' | 'prompts' | 'reference';
  readonly decoder: Decoder;
  readonly folder: string;
  readonly passage: Passage;
  readonly prompt: number;
  readonly tokens: number;
  readonly lengths: readonly number[];
  readonly profile: boolean;
}

export interface WhisperJob {
  readonly work: 'whisper';
  readonly folder: string;
  readonly tokens: number;
  readonly profile: boolean;
}

export interface TensorJob extends Pick<DecoderJob, 'decoder' | 'prompt' | 'tokens' | 'profile'> {
  readonly work: 'tensor';
}

export type Job = DecoderJob | TensorJob | WhisperJob;

/** Times are in milliseconds. */
export interface Findings extends Remarks {
  readonly error: number;
  /** Each token's time, the first with its prompt; or each prompt's. */
  readonly times: readonly number[];
  /** Loading the model. */
  readonly loaded: number;
  /** Whisper's encoder alone. */
  readonly encoder?: number;
  /** At the last token. */
  readonly memory?: MemoryReport;
  readonly programsCompiled?: number;
  readonly profiles?: readonly StepProfile[];
}

export interface StepProfile {
  readonly title: string;
  /** Steps that are alike, together. */
  readonly summary: string;
  /** Every step, in order. */
  readonly steps: string;
}
