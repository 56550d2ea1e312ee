// The hosts and their faces are the user's to install, and are loaded only for a model that needs them.

import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { CommandError } from '../outcome.js';

export const HOSTS = {
  onnx: { host: 'onnxruntime-node', face: '@sinter/onnxruntime' },
  tfjs: { host: '@tensorflow/tfjs', face: '@sinter/tfjs' },
} as const;

/** The user's project, and then wherever the command is installed. */
const origins = (): NodeJS.Require[] => [resolve('package.json'), import.meta.url].map(createRequire);

/** A package need not export its manifest, so this looks where Node would. */
function manifestOf(name: string, from: NodeJS.Require): string | undefined {
  return (from.resolve.paths(name) ?? []).map((folder) => join(folder, name, 'package.json')).find(existsSync);
}

export function versionOfHost(name: string): string | undefined {
  const [manifest] = origins().flatMap((from) => manifestOf(name, from) ?? []);
  return manifest && (JSON.parse(readFileSync(manifest, 'utf8')) as { version: string }).version;
}

/** Throws unless both the host and its face are there. Gives what loads the host. */
export function requireHost({ host, face }: (typeof HOSTS)[keyof typeof HOSTS]): () => unknown {
  const [project, own] = origins();
  const from = [project, own].find((each) => manifestOf(host, each));
  if (!from) throw new CommandError('MISSING_PACKAGE', `this model needs ${host}. Run \`npm install ${host}\` here.`);
  if (!manifestOf(face, own)) {
    throw new CommandError('MISSING_PACKAGE', `this model needs ${face}. Install it beside @sinter/cli.`);
  }
  // The tfjs face imports its host, where the other is handed one.
  if (face === HOSTS.tfjs.face && !manifestOf(host, own)) {
    const cure = 'Install Sinter in this project, and run `npx sinter` here.';
    throw new CommandError('MISSING_PACKAGE', `this copy of Sinter cannot reach the project's ${host}. ${cure}`);
  }
  return () => from(host);
}
