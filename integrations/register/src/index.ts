// The runtime is imported here, and not when a host loads: `require` of a module fails while an `import` is fetching it.

import { whyBundled } from '@sinter/native';
import { hookOnnxRuntime } from './onnxruntime.js';
import { hookTfjsNode } from './tfjs-node.js';
import { hookWorkers } from './workers.js';

/** A project may hold several copies of Sinter, and the first one's hooks serve. */
const INSTALLED = Symbol.for('sinter.register');

const bundled = whyBundled();
if (bundled) {
  process.emitWarning(`sinter/register does nothing here. ${bundled}`, { code: 'SINTER_BUNDLED' });
} else if (!(INSTALLED in globalThis)) {
  Object.defineProperty(globalThis, INSTALLED, { value: true });
  hookOnnxRuntime();
  hookTfjsNode();
  hookWorkers(import.meta.url);
}
