import { averagePool, isNotANumber, maxPool, type Value, where } from '@sinter/core';
import { backend_util, type MaxPool3DAttrs, type MaxPoolAttrs } from '@tensorflow/tfjs-core';
import type { KernelTable, Lowering } from '../kernel.js';
import { throughFloat } from './dtypes.js';
import { crop, type Geometry, geometry2d, geometry3d } from './geometry.js';

type PoolAttrs = MaxPoolAttrs | MaxPool3DAttrs;

function describe({ shape }: Value, attrs: PoolAttrs): Geometry {
  if (shape.length === 4) {
    const { filterSize, strides, pad, dimRoundingMode } = attrs as MaxPoolAttrs;
    const input = shape as [number, number, number, number];
    return geometry2d(backend_util.computePool2DInfo(input, filterSize, strides, 1, pad, dimRoundingMode));
  }
  const { filterSize, strides, pad, dimRoundingMode } = attrs as MaxPool3DAttrs;
  const input = shape as [number, number, number, number, number];
  return geometry3d(backend_util.computePool3DInfo(input, filterSize, strides, 1, pad, dimRoundingMode));
}

/** tfjs finds a largest element by comparing with `>`, so NaN never wins. */
export const withoutNaN = (x: Value, instead = -Infinity): Value =>
  x.dtype === 'float32' ? where(isNotANumber(x), instead, x) : x;

const largest: Lowering<PoolAttrs> = ({ x }, attrs) => {
  const geometry = describe(x, attrs);
  return maxPool(withoutNaN(crop(x, geometry)), geometry.window, geometry);
};

const average: Lowering<PoolAttrs> = ({ x }, attrs) => {
  const geometry = describe(x, attrs);
  return throughFloat(crop(x, geometry), (y) => averagePool(y, geometry.window, geometry));
};

export const POOLING: KernelTable = {
  MaxPool: largest,
  MaxPool3D: largest,
  AvgPool: average,
  AvgPool3D: average,
};
