export * from './addon.js';
export * from './collectives.js';
export * from './cuda.js';
export * from './cuda-handles.js';
export * from './cuda-pages.js';
export * from './cuda-plans.js';
export * from './cuda-sequences.js';
export * from './ort.js';
