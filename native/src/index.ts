export * from './addon.js';
export * from './cuda.js';
export * from './ort.js';
