import { broadcastTo, type DType, full } from '@sinter/core';
import { type FillAttrs, util } from '@tensorflow/tfjs-core';
import type { KernelTable } from '../kernel.js';

export const SOURCES: KernelTable = {
  Fill: (_, { shape, value, dtype }: FillAttrs, context) =>
    broadcastTo(context.scalar(Number(value), (dtype ?? util.inferDtype(value)) as DType), shape),
  ZerosLike: ({ x }) => full(x.shape, 0, x.dtype),
  OnesLike: ({ x }) => full(x.shape, 1, x.dtype),
};
