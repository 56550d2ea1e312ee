// What `import` gives for a tfjs-node that is not installed.

import './needs-gpu.js';

export * from '../tfjs-stand-in.js';
export { default } from '../tfjs-stand-in.js';
