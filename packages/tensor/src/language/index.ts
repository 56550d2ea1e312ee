export { type CachedAttentionOptions, KVCache } from './kv-cache.js';
export * from './rotary.js';
export * from './sampling.js';
