export * from './collectives.js';
export { cachesIn } from './disk-cache.js';
export * from './installation.js';
export { type CudaOptions, listGpus, openCudaDevice } from './opening.js';
