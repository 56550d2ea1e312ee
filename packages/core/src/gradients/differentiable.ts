// Composites whose gradients are written by hand, because those of their primitives are slower or less stable.

export * from './activations.js';
export * from './attention.js';
export * from './layers.js';
export * from './losses.js';
export * from './normalization.js';
export * from './softmax.js';
