import {
  alignUp,
  arrayTypeOf,
  byteLengthOf,
  bytesOf,
  bytesPer,
  type ContractionOp,
  type Coroutine,
  cast,
  contractionIn,
  decode,
  type Graph,
  gather,
  type HostArray,
  iota,
  isByteContraction,
  isFloat,
  mul,
  narrow,
  parameter,
  random,
  reshape,
  sub,
  type Value,
  withoutContraction,
} from '@sinter/core';
import { generatedCandidate } from '../candidates/generated.js';
import type { Resources } from '../device-context.js';
import { queuedWork } from '../jobs.js';
import { type Kernel, kernelsFor } from '../kernels/index.js';
import { PackedLaunches } from '../launches.js';

const SAMPLES = 512;
/** Room for the positions, or for one set of samples of any dtype. */
const SAMPLE_BYTES = 8 * SAMPLES;

/** Several roundings of the narrowest type involved. An engine that miscomputes is off by far more. */
function toleranceFor({ parameters, outputs: [value] }: Graph): number {
  // Two kernels may round a quantised result to neighbouring steps.
  if (!isFloat(value.dtype))
    return parameters.some(({ dtype }) => isFloat(dtype)) || bytesPer(value.dtype) === 1 ? 1e-2 : 0;
  const dtypes = [value, ...parameters].map(({ dtype }) => dtype);
  if (dtypes.includes('bfloat16')) return 5e-2;
  // A contraction of floats that reads bytes is FP8, whose Tensor Cores keep only some 14 bits of their sums.
  const { op } = contractionIn({ parameters, outputs: [value] }) ?? value;
  return dtypes.includes('float16') || dtypes.includes('uint8') || (op as ContractionOp).math === 'tf32' ? 1e-2 : 1e-3;
}

/** Bytes stay below 124, where the 8-bit floats stop being finite. The floats beside bytes scale their sums. */
function spreadOf({ dtype }: Value, scalesBytes: boolean): number {
  if (isFloat(dtype)) return scalesBytes ? 2 ** -10 : 1;
  return dtype === 'uint8' ? 160 : 255;
}

/** Both ends, where padding is read, and points between them that follow no stride. */
function positionsIn(size: number): BigInt64Array {
  return BigInt64Array.from({ length: SAMPLES }, (_, i) => {
    const spread = Math.floor((((i * (Math.sqrt(5) - 1)) / 2) % 1) * size);
    return BigInt([i, size - 1 - (i % size), spread, spread][i % 4] % size);
  });
}

/** Kernels that compute `value` from `parameters`, with `slots` for those and then for it. */
function kernelsAt(parameters: readonly Value[], value: Value, slots: readonly number[]): Kernel[] {
  const { kernels } = kernelsFor({ parameters, outputs: [value] }, false);
  return kernels.map((kernel) => ({ ...kernel, operands: kernel.operands.map((operand) => slots[operand]) }));
}

/**
 * Zeros would draw less power than real data, and so run at other speeds. Each operand has its own key, because a long
 * sum of squares would overflow float16.
 */
function noiseKernels(value: Value, slot: number, scalesBytes = false): Kernel[] {
  const key = cast(narrow(iota(2 * slot + 4), 0, 2 * slot + 2, 2), 'uint32');
  const noise = mul(sub(random(key, [value.size]), 0.5), spreadOf(value, scalesBytes));
  return kernelsAt([], cast(noise, value.dtype), [slot]);
}

/** The slots are the step's inputs and its outputs, then the positions, then where samples go, then scratch. */
interface ProbeKernels {
  /** Fill the inputs, and sample the right result. */
  readonly start: readonly Kernel[];
  readonly scramble: readonly Kernel[];
  readonly sample: readonly Kernel[];
}

function* kernelsOf(body: Graph): Coroutine<[ProbeKernels, scratch: number]> {
  const { parameters, outputs } = body;
  const [[value], output] = [outputs, parameters.length];
  const own = output + outputs.length;
  const positions = parameter({ shape: [SAMPLES], dtype: 'int64' });
  const sampling = (sampled: Value, from: readonly Value[], slots: readonly number[]): Kernel[] =>
    kernelsAt([...from, positions], gather(reshape(sampled, [-1]), positions, 0), [...slots, own, own + 1]);
  const [start, contraction]: [Kernel[], Value | undefined] = [[], contractionIn(body)];
  for (const [slot, input] of parameters.entries()) {
    start.push(...noiseKernels(input, slot, contraction && isByteContraction(contraction)));
    yield;
  }
  const result = parameter(value);
  const [scramble, sample] = [noiseKernels(value, output), sampling(result, [result], [output])];
  yield;
  // Single elements of attention would each go through their whole row of scores again and again.
  if (value.op.kind === 'attend' || value.op.kind === 'attentionGradient') {
    const { kernels, scratch } = generatedCandidate(body, false);
    const moved = (operand: number): number => (operand < own ? operand : own + 2);
    start.push(...kernels.map((kernel) => ({ ...kernel, operands: kernel.operands.map(moved) })), ...sample);
    return [{ start, scramble, sample }, scratch];
  }
  start.push(
    ...sampling(contraction ? withoutContraction(body).outputs[0] : value, parameters, [...parameters.keys()]),
  );
  return [{ start, scramble, sample }, 0];
}

/**
 * Noise on which a step's candidates are timed, and checked against generated code at sampled elements. It owns no
 * memory: each call is given the address of `bytes`.
 */
export class Probe {
  readonly bytes: number;
  /** Of the operands, then of the positions, which the right samples and then each candidate's follow. */
  private readonly offsets = [0];

  private constructor(
    private readonly resources: Resources,
    private readonly body: Graph,
    private readonly kernels: ProbeKernels,
    private readonly candidates: number,
    private readonly scratch: number,
  ) {
    let end = 0;
    for (const value of [...body.parameters, ...body.outputs]) {
      end += alignUp(byteLengthOf(value));
      this.offsets.push(end);
    }
    this.bytes = end + (2 + candidates) * SAMPLE_BYTES + scratch;
  }

  static *prepare(resources: Resources, body: Graph, candidates: number): Coroutine<Probe> {
    const [kernels, scratch] = yield* kernelsOf(body);
    yield* resources.kernels.prepare(Object.values(kernels).flat());
    return new Probe(resources, body, kernels, candidates, scratch);
  }

  /** The addresses of the step's inputs and its outputs. */
  operands(base: number): number[] {
    return this.offsets.slice(0, -1).map((offset) => base + offset);
  }

  /** Fills the inputs, and samples the right result. */
  start(base: number): void {
    const { addon, handle } = this.resources.gpu;
    addon.upload(handle, this.positionsAt(base), bytesOf(positionsIn(this.body.outputs[0].size)));
    this.launch(this.kernels.start, base, 0);
  }

  /** Fills the output with noise, so that no candidate passes on another's result. */
  scramble(base: number): void {
    this.launch(this.kernels.scramble, base, 0);
  }

  /** Samples the output, as the result of that candidate. */
  sample(base: number, candidate: number): void {
    this.launch(this.kernels.sample, base, 1 + candidate);
  }

  /** Whether each candidate's samples are right. It needs the memory only until it first yields. */
  *verdicts(base: number): Coroutine<boolean[]> {
    const { gpu } = this.resources;
    const { dtype } = this.body.outputs[0];
    const bytes = new Uint8Array((1 + this.candidates) * SAMPLE_BYTES);
    const download = gpu.addon.beginDownload(gpu.handle, this.positionsAt(base) + SAMPLE_BYTES, bytes.length);
    yield* queuedWork(gpu);
    gpu.addon.finishDownload(gpu.handle, download, bytes);
    const samplesAt = (set: number): HostArray =>
      decode(new (arrayTypeOf(dtype))(bytes.buffer, set * SAMPLE_BYTES, SAMPLES), dtype);
    const [expected, verdicts] = [samplesAt(0), [] as boolean[]];
    for (let candidate = 0; candidate < this.candidates; candidate++) {
      verdicts.push(this.agree(samplesAt(1 + candidate), expected));
      yield;
    }
    return verdicts;
  }

  private agree(actual: HostArray, expected: HostArray): boolean {
    let [error, norm] = [0, 0];
    for (let i = 0; i < SAMPLES; i++) {
      // A row of attention that is wholly masked may be NaN, and a 16-bit sum may overflow.
      if (!Number.isFinite(Number(expected[i])) && Object.is(actual[i], expected[i])) continue;
      error = Math.hypot(error, Number(actual[i]) - Number(expected[i]));
      norm = Math.hypot(norm, Number(expected[i]));
    }
    return error <= toleranceFor(this.body) * norm;
  }

  private positionsAt(base: number): number {
    return base + this.offsets[this.offsets.length - 1];
  }

  private launch(kernels: readonly Kernel[], base: number, set: number): void {
    const launches = kernels.map((kernel) => this.resources.kernels.launchOf(kernel));
    const positions = this.positionsAt(base);
    const [samples, scratch] = [positions + (1 + set) * SAMPLE_BYTES, base + this.bytes - this.scratch];
    const addresses = [...this.operands(base), positions, samples, scratch];
    new PackedLaunches(this.resources.gpu, launches).run(addresses);
  }
}
