import * as api from './api.js';

export * from './api.js';

/** Everything in this entry. tfjs-node is CommonJS, so many programs load it with `import tf from`. */
export default api;

const required: object = { ...api, default: api };

/**
 * What `require` gives. From Node.js 23 tfjs has an export of this name, which would be passed on and hide all of ours.
 * Its syntax needs TypeScript 5.6, so it is left out of the declarations.
 * @internal
 */
export { required as 'module.exports' };
