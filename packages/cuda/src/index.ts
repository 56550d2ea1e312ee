export { cachesIn } from './caches/disk-cache.js';
export * from './collectives.js';
export * from './discovery/installation.js';
export { type CudaOptions, listGpus, openCudaDevice } from './discovery/opening.js';
