// The small graphs on which each part of the device is checked.

import {
  add,
  attention,
  byteConv,
  cast,
  conv,
  type DType,
  type Graph,
  matmul,
  mul,
  type Policy,
  parameter,
  type Shape,
  type StepReport,
  softmax,
  sum,
  tanh,
  transpose,
  type Value,
} from '@sinter/core';

export type Part =
  'generated kernels' | 'cuBLASLt' | 'cuDNN' | 'tiled convolution' | 'fused attention' | '8-bit kernel';

export interface Case {
  readonly engine: StepReport['engine'];
  /** What runs in the part's place if it fails. */
  readonly otherwise: string;
  readonly policy?: Partial<Policy>;
  graphIn(dtype: DType): Graph;
}

const over =
  (shapes: readonly Shape[], compute: (...operands: Value[]) => Value[]) =>
  (dtype: DType): Graph => {
    const parameters = shapes.map((shape) => parameter({ shape, dtype }));
    return { parameters, outputs: compute(...parameters) };
  };

// biome-ignore format: shapes
const convolution = over([[1, 6, 5, 8], [8, 3, 3, 8]], (x, filter) => [conv(x, filter, { pads: [[1, 1], [1, 1]] })]);

// biome-ignore format: shapes
export const CASES: Readonly<Record<Part, Case>> = {
  'generated kernels': {
    engine: 'generated',
    otherwise: 'Nothing can run on this GPU without them.',
    graphIn: over([[12, 40], [40, 12]], (a, b) => [
      cast(tanh(add(a, transpose(b, [1, 0]))), 'float16'),
      softmax(a),
      sum(mul(b, b), [0]),
    ]),
  },
  cuBLASLt: {
    engine: 'cuBLASLt',
    otherwise: 'Generated kernels multiply in its place, far more slowly.',
    graphIn: over([[24, 32], [32, 16]], (a, b) => [matmul(a, b)]),
  },
  cuDNN: {
    engine: 'cuDNN',
    otherwise: 'Convolutions run on cuBLASLt and generated kernels.',
    graphIn: convolution,
  },
  'tiled convolution': {
    engine: 'generated',
    otherwise: 'Convolutions run on the other engines.',
    policy: { algorithm: { forward: 'generated tiled' } },
    graphIn: convolution,
  },
  '8-bit kernel': {
    engine: 'generated',
    otherwise: 'Convolutions of bytes run on other engines, far more slowly.',
    policy: { algorithm: { forward: 'generated gemm' } },
    graphIn: over([[1, 6, 5, 32], [16, 3, 3, 32]], (x, filter) => [
      byteConv(x, filter, { pads: [[1, 1], [1, 1]], fill: -128 }),
    ]),
  },
  'fused attention': {
    engine: 'generated',
    otherwise: 'Attention runs as two matmuls and a softmax.',
    graphIn: over([[1, 1, 20, 16], [1, 1, 24, 16], [1, 1, 24, 16]], (q, k, v) => [attention(q, k, v, { scale: 0.5 })]),
  },
};
