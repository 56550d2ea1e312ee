export { relativeError, TOLERANCES } from './parity.js';
export { type Repeats, repeat, type Timing, timingOf } from './timing.js';
