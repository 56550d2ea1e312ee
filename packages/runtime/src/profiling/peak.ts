import {
  cast,
  DEFAULT_POLICY,
  type DType,
  iota,
  matmul,
  neg,
  type Precision,
  random,
  type Shape,
  sub,
  type Value,
} from '@sinter/core';
import type { Runtime } from '../runtime.js';

/** What a device reaches at best: on one large copy, and on one large matmul in each precision. */
export interface Peak {
  /** Bytes read and written. */
  readonly gigabytesPerSecond: number;
  /** A precision that the device has no hardware for has fp32's figure, since that is what runs in its place. */
  readonly teraflops: Readonly<Record<Precision, number>>;
}

const LARGEST_SIDE = { cuda: 8192, cpu: 32 };
const DTYPES: Readonly<Record<Precision, DType>> = {
  fp32: 'float32',
  tf32: 'float32',
  fp16: 'float16',
  bf16: 'bfloat16',
};

/** The milliseconds of `work`, tuned, on noise: zeros would draw less power, and so run faster than real data. */
function time(runtime: Runtime, work: (x: Value) => Value, shape: Shape, dtype: DType, precision: Precision): number {
  const x = runtime.hold(cast(sub(random(cast(iota(2), 'uint32'), shape), 0.5), dtype));
  try {
    const compiled = runtime.compile(([given]) => [work(given)], [x], { ...DEFAULT_POLICY, precision });
    try {
      compiled.warmup();
      const once = (): number =>
        runtime
          .timeSteps(() => runtime.release(compiled.run([x])[0]))
          .reduce((total, { milliseconds }) => total + milliseconds, 0);
      return Math.min(once(), once());
    } finally {
      compiled.dispose();
    }
  } finally {
    runtime.release(x);
  }
}

/** Under a tight memory limit the matrices are smaller, and the figures lower. */
export function measurePeak(runtime: Runtime): Peak {
  const { budget, kind, precisions } = runtime.device;
  const { peak } = budget;
  let side = LARGEST_SIDE[kind];
  // The tuner works on copies of its own.
  while (side > 32 && 6 * 4 * side ** 2 > budget.room) side /= 2;
  const teraflopsIn = (precision: Precision): number => {
    const size = precision === 'fp32' ? side / 2 : side;
    return (2 * size ** 3) / 1e9 / time(runtime, (x) => matmul(x, x), [size, size], DTYPES[precision], precision);
  };
  try {
    const elements = 2 * side ** 2;
    const gigabytesPerSecond = (2 * 4 * elements) / 1e6 / time(runtime, neg, [elements], 'float32', 'fp32');
    const fp32 = teraflopsIn('fp32');
    const [tf32, fp16, bf16] = (['tf32', 'fp16', 'bf16'] as const).map((precision) =>
      precisions.includes(precision) ? teraflopsIn(precision) : fp32,
    );
    return { gigabytesPerSecond, teraflops: { fp32, tf32, fp16, bf16 } };
  } finally {
    budget.peak = peak;
  }
}
