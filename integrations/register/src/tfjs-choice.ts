// Whether Sinter stands in for tfjs-node.

import { printable } from '@sinter/core';
import { findRuntime, logModel } from '@sinter/runtime';
import { manifestOf, versionIn } from '@sinter/runtime/packages';

const TFJS = '@tensorflow/tfjs';

let hasWarned = false;

export const hasDevice = (): boolean => findRuntime() !== undefined;

/** Two copies of tfjs share one engine, but not their classes. So Sinter's must be the one that `origin` uses. */
function whyNotFor(origin: string): string | undefined {
  const [own, theirs] = [import.meta.url, origin].map((from) => manifestOf(TFJS, from));
  const install = (version: string): string => `Run \`npm install ${TFJS}@${version}\` in this project.`;
  const wanted = theirs && versionIn(theirs);
  const isSupported = (version: string): boolean => version.startsWith('4.');
  const unsupported = [wanted, own && versionIn(own)].find((version) => version && !isSupported(version));
  if (unsupported) return `it needs TensorFlow.js 4, not ${unsupported}. Upgrade ${TFJS} and tfjs-node.`;
  if (!own) return `it cannot reach ${TFJS}. ${install(wanted ?? '4')}`;
  if (!wanted || own === theirs) return undefined;
  return `there are two copies of ${TFJS}, ${versionIn(own)} and ${wanted}. ${install(wanted)} Then run \`npm dedupe\`.`;
}

export function warnOfTfjsNode(problem: string): void {
  if (hasWarned) return;
  hasWarned = true;
  process.emitWarning(printable(`Sinter does not stand in for tfjs-node: ${problem}`), { code: 'SINTER_HOST_VERSION' });
}

/** Whether the module at `origin` gets Sinter for tfjs-node. If not, the user has been told why. */
export function standsIn(origin: string): boolean {
  const problem = hasDevice() ? whyNotFor(origin) : 'there is no usable GPU';
  if (!problem) return true;
  if (hasDevice()) warnOfTfjsNode(problem);
  logModel('TensorFlow.js', `its own backends: ${problem}`);
  return false;
}
