export { ReferenceDevice } from './device.js';
export { evaluate } from './evaluate.js';
