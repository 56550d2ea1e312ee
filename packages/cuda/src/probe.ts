import {
  arrayTypeOf,
  byteLengthOf,
  bytesOf,
  cast,
  decode,
  decomposeProduct,
  type Graph,
  gather,
  type HostArray,
  iota,
  isFloat,
  isProduct,
  mul,
  narrow,
  type ProductOp,
  parameter,
  random,
  reshape,
  sub,
  type Value,
} from '@sinter/core';
import { kernelsFor } from './kernels/index.js';
import type { GpuBuffer } from './pool.js';
import type { Resources } from './resources.js';

const SAMPLES = 512;

/** Several roundings of the narrowest type involved. An engine that miscomputes is off by far more. */
function toleranceFor({ parameters, outputs: [value] }: Graph): number {
  if (!isFloat(value.dtype)) return 0;
  const dtypes = [value, ...parameters].map(({ dtype }) => dtype);
  if (dtypes.includes('bfloat16')) return 5e-2;
  // A product of floats that reads bytes is FP8, whose Tensor Cores keep only some 14 bits of their sums.
  return dtypes.includes('float16') || dtypes.includes('uint8') || (value.op as ProductOp).math === 'tf32'
    ? 1e-2
    : 1e-3;
}

/** Bytes stay below 124, where the 8-bit floats stop being finite. */
const spreadOf = ({ dtype }: Value): number => (isFloat(dtype) ? 1 : dtype === 'uint8' ? 160 : 255);

/** Both ends, where padding is read, and points between them that follow no stride. */
function positionsIn(size: number): BigInt64Array {
  return BigInt64Array.from({ length: SAMPLES }, (_, i) => {
    const spread = Math.floor((((i * (Math.sqrt(5) - 1)) / 2) % 1) * size);
    return BigInt([i, size - 1 - (i % size), spread, spread][i % 4] % size);
  });
}

/** Buffers of noise on which a step's candidates are timed, and checked against generated code at sampled elements. */
export class Probe {
  private readonly buffers: GpuBuffer[] = [];
  private expected: HostArray | undefined;

  constructor(
    private readonly resources: Resources,
    private readonly body: Graph,
  ) {}

  /** The addresses of the step's inputs and its output, which is filled with noise again at each call. */
  operands(): number[] {
    const values = [...this.body.parameters, ...this.body.outputs];
    for (const [i, value] of values.entries()) {
      if (this.buffers[i] && i < this.body.parameters.length) continue;
      this.buffers[i] ??= this.resources.pool.allocate(byteLengthOf(value));
      if (i === this.body.parameters.length) this.expected ??= this.expectedSamples();
      // Zeros would draw less power than real data, and so run at other speeds.
      // Each operand has its own key, because a long sum of squares would overflow float16.
      const key = cast(narrow(iota(2 * i + 4), 0, 2 * i + 2, 2), 'uint32');
      const noise = mul(sub(random(key, [value.size]), 0.5), spreadOf(value));
      this.launch({ parameters: [], outputs: [cast(noise, value.dtype)] }, [this.buffers[i]]);
    }
    return this.buffers.map(({ address }) => address);
  }

  /** Whether the output now holds the right result. */
  isRight(): boolean {
    const [actual, expected] = [this.outputSamples(), this.expected as HostArray];
    let [error, norm] = [0, 0];
    for (let i = 0; i < SAMPLES; i++) {
      // A row of attention that is wholly masked may be NaN, and a 16-bit sum may overflow.
      if (!Number.isFinite(Number(expected[i])) && Object.is(actual[i], expected[i])) continue;
      error = Math.hypot(error, Number(actual[i]) - Number(expected[i]));
      norm = Math.hypot(norm, Number(expected[i]));
    }
    return error <= toleranceFor(this.body) * norm;
  }

  dispose(): void {
    for (const buffer of this.buffers) this.resources.pool.free(buffer);
  }

  private outputSamples(): HostArray {
    const output = parameter(this.body.outputs[0]);
    return this.sample(output, [output], this.buffers.slice(-1));
  }

  private expectedSamples(): HostArray {
    const { parameters, outputs } = this.body;
    const [value] = outputs;
    if (value.op.kind !== 'attend')
      return this.sample(isProduct(value.op) ? decomposeProduct(value) : value, parameters, this.buffers.slice(0, -1));
    // Single elements of attention would each go through their whole row of scores again and again.
    this.launch(this.body, this.buffers);
    return this.outputSamples();
  }

  private launch(graph: Graph, buffers: readonly GpuBuffer[]): void {
    const { gpu, kernels } = this.resources;
    const launches = kernelsFor(graph, false).kernels.map((kernel) => kernels.launchOf(kernel));
    gpu.addon.run(
      gpu.handle,
      launches,
      Float64Array.from(buffers, ({ address }) => address),
    );
  }

  /** Computes `value` at the sampled positions alone. */
  private sample(value: Value, parameters: readonly Value[], buffers: readonly GpuBuffer[]): HostArray {
    const { gpu, pool } = this.resources;
    const positions = parameter({ shape: [SAMPLES], dtype: 'int64' });
    const samples = gather(reshape(value, [-1]), positions, 0);
    const data = new (arrayTypeOf(value.dtype))(SAMPLES);
    const both = pool.allocate(2 * byteLengthOf(positions));
    try {
      const results = { ...both, address: both.address + byteLengthOf(positions) };
      gpu.addon.upload(gpu.handle, both.address, bytesOf(positionsIn(value.size)));
      this.launch({ parameters: [...parameters, positions], outputs: [samples] }, [...buffers, both, results]);
      const download = gpu.addon.beginDownload(gpu.handle, results.address, data.byteLength);
      gpu.addon.finishDownload(gpu.handle, download, bytesOf(data));
      return decode(data, value.dtype);
    } finally {
      pool.free(both);
    }
  }
}
