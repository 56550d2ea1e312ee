// The hosts and their frontends are the user's to install, and are loaded only for a model that needs them.

import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { manifestOf, versionIn } from '@sinter/runtime/packages';
import { CommandError } from '../outcome.js';

export const HOSTS = {
  onnx: { host: 'onnxruntime-node', frontend: '@sinter/onnxruntime' },
  tfjs: { host: '@tensorflow/tfjs', frontend: '@sinter/tfjs' },
} as const;

/** The user's project, and then wherever the command is installed. */
const origins = (): string[] => [resolve('package.json'), import.meta.url];

export function versionOfHost(name: string): string | undefined {
  const [manifest] = origins().flatMap((from) => manifestOf(name, from) ?? []);
  return manifest && versionIn(manifest);
}

/** Throws unless both the host and its frontend are there. Gives what loads the host. */
export function requireHost({ host, frontend }: (typeof HOSTS)[keyof typeof HOSTS]): () => unknown {
  const [project, own] = origins();
  const from = [project, own].find((each) => manifestOf(host, each));
  if (!from) throw new CommandError('MISSING_PACKAGE', `this model needs ${host}. Run \`npm install ${host}\` here.`);
  if (!manifestOf(frontend, own)) {
    throw new CommandError('MISSING_PACKAGE', `this model needs ${frontend}. Install it beside @sinter/cli.`);
  }
  // The tfjs frontend imports its host, where the other is handed one.
  if (frontend === HOSTS.tfjs.frontend && !manifestOf(host, own)) {
    const cure = 'Install Sinter in this project, and run `npx sinter` here.';
    throw new CommandError('MISSING_PACKAGE', `this copy of Sinter cannot reach the project's ${host}. ${cure}`);
  }
  return () => createRequire(from)(host);
}
