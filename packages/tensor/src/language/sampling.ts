import * as core from '@sinter/core';
import { checkOptions, invalid, show, type Value } from '@sinter/core';
import { checkCount, checkNumber, ifGiven } from '../arguments.js';
import { checkIndices } from '../ops/indexing.js';
import { drawKey } from '../random/generator.js';
import { type Recording, record } from '../record.js';
import type { Tensor } from '../tensor.js';

/** The options of `sample`. A setting that is a tensor of one float can change between calls of a compiled function. */
export interface SampleOptions {
  /** Divides the logits. 1 by default. With 0, the most likely token is taken. */
  readonly temperature?: number | Tensor;
  /** Draws among this many of the most likely tokens. All, by default or with 0. */
  readonly topK?: number;
  /** Of those, draws among the fewest most likely tokens that have this share of the probability. */
  readonly topP?: number | Tensor;
  /** Divides the positive logits of the tokens that are `seen`, and multiplies their negative ones. */
  readonly repetitionPenalty?: number | Tensor;
  /** Bool, which broadcasts to the logits. See `tokenMask`. */
  readonly seen?: Tensor;
  /** Bool, which broadcasts to the logits: the tokens that are never chosen. */
  readonly suppressed?: Tensor;
}

const OP = 'sample';

type Bounds = Parameters<typeof checkNumber>[3];

function settingOf(from: Recording, name: string, given: number | Tensor = 1, bounds: Bounds): Value | number {
  if (typeof given !== 'object') {
    // 1 turns the setting off, which leaves its work out.
    return checkNumber(OP, name, given, bounds) === 1 ? 1 : from.number(given, 'float32');
  }
  const value = from.tensor(given);
  if (core.isFloat(value.dtype) && value.size === 1) return core.cast(core.reshape(value, []), 'float32');
  return invalid(OP, `${name} must be a number or one float, not ${value.dtype}${show(value.shape)}`);
}

function flagsOf(from: Recording, name: string, given: Tensor | undefined): Value | undefined {
  const flags = from.optional(given);
  return !flags || flags.dtype === 'bool'
    ? flags
    : invalid(OP, `${name} must be bool, not ${flags.dtype}; see tokenMask`);
}

/**
 * Draws an int32 token for each row of `logits`, whose last axis is the vocabulary. The options apply in the order
 * penalty, suppression, temperature, top k, top p. Nothing is sorted, and nothing leaves the device.
 *
 * @example
 * sn.sample(logits, { temperature: 0.7, topP: 0.9 });
 */
export function sample(logits: Tensor, options: SampleOptions = {}): Tensor {
  checkOptions(OP, options, ['temperature', 'topK', 'topP', 'repetitionPenalty', 'seen', 'suppressed']);
  const topK = ifGiven(options.topK, (k) => checkCount(OP, 'topK', k, 0));
  if (options.repetitionPenalty !== undefined && options.repetitionPenalty !== 1 && options.seen === undefined)
    invalid(OP, 'a repetitionPenalty needs the tokens that were seen; see tokenMask');
  return record(OP, [logits], (from) => {
    const scores = from.tensor(logits);
    const penalties = {
      repetitionPenalty: settingOf(from, 'repetitionPenalty', options.repetitionPenalty, 'more than zero'),
      seen: flagsOf(from, 'seen', options.seen),
      suppressed: flagsOf(from, 'suppressed', options.suppressed),
    };
    const temperature = settingOf(from, 'the temperature', options.temperature, 'zero or more');
    const topP = settingOf(from, 'topP', options.topP, 'from 0 to 1');
    const greedy = (): Value => core.sampleTokens(scores, penalties);
    if (options.temperature === 0) return greedy();
    const drawn = core.sampleTokens(scores, { ...penalties, temperature, topK, topP, key: drawKey(from) });
    return typeof options.temperature === 'object' ? core.where(core.less(0, temperature), drawn, greedy()) : drawn;
  });
}

/**
 * Which tokens of the vocabulary occur along the last axis of `tokens`, as bool […, vocabulary].
 *
 * @example
 * seen = seen.logicalOr(sn.tokenMask(tokens, vocabulary));
 */
export const tokenMask = (tokens: Tensor, vocabulary: number): Tensor =>
  record('tokenMask', [tokens], (from) => {
    const ids = checkIndices('tokenMask', from.tensor(tokens));
    if (ids.rank === 0) invalid('tokenMask', 'the tokens need an axis; give one token as a list of one');
    return core.tokenMask(ids, checkCount('tokenMask', 'the vocabulary', vocabulary, 1));
  });
