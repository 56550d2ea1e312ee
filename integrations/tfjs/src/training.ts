import { version_core } from '@tensorflow/tfjs-core';
import { installGradients } from './gradients/index.js';
import { watchClasses } from './layers/classes.js';
import { installHelpers } from './layers/index.js';
import { installSteps } from './optimizers/steps.js';
import { installUpdates } from './optimizers/updates.js';
import { onBackendStart } from './registration.js';

/** The releases that the helpers, which know private fields, are tested with. tfjs-layers is of tfjs-core's release. */
const KNOWN_RELEASES = ['4.11', '4.17', '4.22'];

/** Why nothing is installed for this version of tfjs, if that is so. */
export const whyUnsupported = (version = version_core): string | undefined =>
  KNOWN_RELEASES.some((release) => version.startsWith(`${release}.`))
    ? undefined
    : `Sinter's layer helpers, gradients and optimisers are for TensorFlow.js ${KNOWN_RELEASES.join(', ')}, not ${version}`;

/** Installs the layer helpers, gradients and optimisers. Each acts only while Sinter is the backend. */
export function installTraining(): void {
  const problem = whyUnsupported();
  if (problem) {
    onBackendStart(() => process.emitWarning(`${problem}: training will be slow`, { code: 'SINTER_TFJS_VERSION' }));
    return;
  }
  watchClasses();
  installHelpers();
  installGradients();
  installSteps();
  installUpdates();
}
