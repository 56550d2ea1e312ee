// The traffic section: requests as a server meets them, in new processes with empty caches and no `warmup`.

import type { Case } from '../cases/case.js';
import { QUANTISED_TOLERANCE } from '../cases/onnx/embeddings.js';
import { TOLERANCES } from '../parity.js';
import { GOALS } from './figures.js';
import { loopCase } from './loop-case.js';
import { changingCase, hotCase, longGraphCase } from './onnx-cases.js';

/** A gradient has been rounded on its way forward and again on its way back. */
const GRADIENT_TOLERANCE = 2 * TOLERANCES.tf32;

/**
 * The trained voice turns rounding into a drift of phase: rounding only its weights to TF32 gives an error of 0.03. With
 * noise for weights it does not drift, and must be slowed to speak for as long.
 */
const VOICE = { feeds: 'sentences', tolerance: 0.15, refilled: { feeds: 'slow-sentences', tolerance: 1e-2 } } as const;

export const TRAFFIC_CASES: readonly Case[] = [
  changingCase({ model: 'minilm', feeds: 'tokens', requests: 400, against: 'new' }),
  changingCase({ model: 'minilm-q8', feeds: 'tokens', requests: 400, against: 'new', tolerance: QUANTISED_TOLERANCE }),
  changingCase({ model: 'segmentation', feeds: 'images', requests: 100, against: 'warm' }),
  changingCase({ model: 'piper', requests: 50, against: 'warm', hostOps: ['RandomNormalLike', 'NonZero'], ...VOICE }),
  hotCase({ model: 'minilm', feeds: 'same-tokens' }),
  hotCase({ model: 'segmentation', feeds: 'same-images' }),
  longGraphCase({ model: 'chain', feeds: 'signal', tolerance: TOLERANCES.fp32 }),
  longGraphCase({ model: 'concat', feeds: 'parts', tolerance: TOLERANCES.fp32 }),
  loopCase({
    subject: 'crops',
    frontend: 'tfjs',
    ratio: "moving crops: time over still ones'",
    goal: GOALS.movingOverStill,
  }),
  loopCase({
    subject: 'episodes',
    frontend: 'tfjs',
    ratio: "new length: time over a warm step's",
    tolerance: GRADIENT_TOLERANCE,
  }),
  loopCase({
    subject: 'lora',
    frontend: 'tensor',
    ratio: "new length: time over a warm step's",
    goal: GOALS.newLengthOverWarm,
    tolerance: GRADIENT_TOLERANCE,
  }),
  loopCase({ subject: 'volume', frontend: 'tensor', ratio: "moving window: time over a still one's" }),
];
