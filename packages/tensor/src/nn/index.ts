export type { StateMismatch } from '../state.js';
export * from './dropout.js';
export type { LayerOptions } from './initial.js';
export * from './linear.js';
export { buffer, Module } from './module.js';
export * from './sequential.js';
