import { convolution, dense } from './contractions.js';
import { type Helper, installHelper } from './helper.js';
import { installLoops } from './loops.js';
import { installLosses } from './losses.js';
import { NOISE_HELPERS } from './noise.js';
import { batchNormalization, layerNormalization } from './normalization.js';
import { recurrentLayers } from './recurrent.js';

// Pooling, LRN and the other convolutions need none: each is one kernel already, and so is its gradient.
const HELPERS: readonly Helper[] = [
  dense,
  convolution,
  batchNormalization,
  layerNormalization,
  recurrentLayers,
  ...NOISE_HELPERS,
];

export function installHelpers(): void {
  for (const helper of HELPERS) installHelper(helper);
  installLosses();
  installLoops();
}
