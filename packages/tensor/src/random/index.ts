export * from './distributions.js';
export { seed } from './generator.js';
