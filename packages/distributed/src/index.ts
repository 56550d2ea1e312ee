export { type LaunchOptions, launch } from './launch.js';
export { Ranks, type Reduction } from './ranks.js';
export type { GroupOptions } from './rendezvous.js';
