// tfjs-core publishes its specs as ES modules with extensionless imports, which Node cannot load. This bundles them
// into dist/, so that running them needs only Node and jasmine.

import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';

await build({
  input: fileURLToPath(new URL('specs.cjs', import.meta.url)),
  platform: 'node',
  external: [/^jasmine-core/, 'node-fetch'],
  // The specs are not among tfjs-core's "sideEffects", and would be dropped.
  treeshake: false,
  logLevel: 'silent',
  output: {
    file: fileURLToPath(new URL('../dist/tfjs-specs.cjs', import.meta.url)),
    format: 'cjs',
    strictExecutionOrder: true,
    // Specs compare the names of functions and classes.
    keepNames: true,
    comments: false,
  },
});
