import { noise, tensor } from './models.js';

/** Integers over the whole range of an 8-bit type. */
export const bytes = (type, dims) =>
  noise(dims, type === 'int8' ? { low: -129, high: 128, type } : { low: 0, high: 256, type });

export const scales = (dims = []) => noise(dims, { low: 0.01, high: 0.05 });

export const scalar = (type, value) => tensor(type, [value], []);
