// What `import` gives for a tfjs-node that is not installed.

import './needs-gpu.js';

export * from '../tfjs-replacement.js';
export { default } from '../tfjs-replacement.js';
