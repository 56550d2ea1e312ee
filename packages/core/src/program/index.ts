export { decomposeFused } from '../passes/decompose-fused.js';
export { isSealed, standsAlone } from '../passes/fuse.js';
export { PRECISIONS, type Precision } from '../passes/precision.js';
export * from './compile.js';
export * from './describe.js';
export * from './format.js';
export { type Rows, rowsOf } from './rows.js';
export * from './schedule.js';
