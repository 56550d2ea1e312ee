import * as api from './api.js';

export * from './api.js';

/** Everything in this entry. tfjs-node is CommonJS, so many programs load it with `import tf from`. */
export default api;
