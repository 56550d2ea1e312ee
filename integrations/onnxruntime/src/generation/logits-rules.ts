// What a list of transformers.js's logits processors does, in a form that the device can apply.

import type { Library, LogitsProcessor } from './library.js';

/** The fields of all the processors that are known. */
interface Fields {
  readonly penalty: number;
  readonly temperature: number;
  readonly begin_index: number;
  readonly max_length: number;
  readonly min_length: number;
  readonly min_new_tokens: number;
  readonly prompt_length_to_skip: number;
  readonly bad_words_ids: readonly (readonly number[])[];
  readonly timestamp_begin: number;
  readonly eos_token_id: number;
}

/** Whisper's: tokens from `first` on are times, those below `endOfText` are text, and the text begins at `start`. */
export interface Timestamps {
  readonly first: number;
  readonly endOfText: number;
  readonly start: number;
}

type Phase = (fields: Fields, length: number) => boolean | number;

/**
 * The processors that set some logits to constants, chosen by the sequences' length alone. Lengths that are in the same
 * phase get the same ones.
 */
const PHASES: Readonly<Record<string, Phase>> = {
  SuppressTokensLogitsProcessor: () => true,
  NoBadWordsLogitsProcessor: () => true,
  SuppressTokensAtBeginLogitsProcessor: ({ begin_index }, length) => length === begin_index,
  ForcedBOSTokenLogitsProcessor: (_, length) => length === 1,
  ForcedEOSTokenLogitsProcessor: ({ max_length }, length) => length === max_length - 1,
  MinLengthLogitsProcessor: ({ min_length }, length) => length < min_length,
  MinNewTokensLengthLogitsProcessor: (fields, length) => length - fields.prompt_length_to_skip < fields.min_new_tokens,
  // The part of it that looks at tokens and logits is done on the device.
  WhisperTimeStampLogitsProcessor: ({ begin_index }, length) => Math.max(-2, Math.min(length - begin_index, 1)),
};

const SCALING = ['RepetitionPenaltyLogitsProcessor', 'TemperatureLogitsWarper'];

export class LogitsRules {
  penalty = 1;
  temperature = 1;
  timestamps: Timestamps | undefined;
  private readonly overriding: { readonly processor: LogitsProcessor & Fields; readonly phase: Phase }[] = [];

  private constructor(private readonly library: Library) {}

  /** The rules, or else why the device cannot apply them. */
  static of(library: Library, processors: Iterable<LogitsProcessor>): LogitsRules | string {
    const rules = new LogitsRules(library);
    for (const given of processors) {
      const processor = given as LogitsProcessor & Fields;
      const name = [...SCALING, ...Object.keys(PHASES)].find((known) => library[known] === processor.constructor);
      if (!name) return `the logits processor ${processor.constructor.name} runs only on the host`;
      if (name === 'NoBadWordsLogitsProcessor' && processor.bad_words_ids.some(({ length }) => length !== 1))
        return 'bad_words_ids has a word of several tokens';
      const isScaling = SCALING.includes(name);
      if (isScaling && rules.timestamps) return `${name} comes after the rules for timestamps`;
      if (isScaling && !((processor.penalty ?? processor.temperature) > 0)) return `${name} has a value of 0 or less`;
      if (name === SCALING[0]) rules.penalty *= processor.penalty;
      else if (name === SCALING[1]) rules.temperature *= processor.temperature;
      else rules.overriding.push({ processor, phase: PHASES[name] });
      if (name === 'WhisperTimeStampLogitsProcessor') {
        const { timestamp_begin: first, eos_token_id: endOfText, begin_index: start } = processor;
        rules.timestamps = { first, endOfText, start };
      }
    }
    return rules;
  }

  get hasOverrides(): boolean {
    return this.overriding.length > 0;
  }

  /** Equal for the lengths that have the same `overridesAt`. */
  phaseAt(length: number): string {
    return this.overriding.map(({ processor, phase }) => phase(processor, length)).join();
  }

  /** What each logit is set to after `length` tokens, or NaN if it is left. The library's own code decides. */
  overridesAt(length: number, vocabulary: number): Float32Array {
    const overrides = new Float32Array(vocabulary).fill(Number.NaN);
    const logits = new this.library.Tensor('float32', overrides, [1, vocabulary]);
    const sequences = [new Array<bigint>(length).fill(0n)];
    for (const { processor } of this.overriding) processor(sequences, logits);
    return overrides;
  }
}
