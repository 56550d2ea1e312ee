export { ReferenceDevice } from './device.js';
export { compute, evaluate } from './evaluate.js';
