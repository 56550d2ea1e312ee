import { fail } from 'node:assert';
import {
  type Argument,
  arrayTypeOf,
  byteLengthOf,
  bytesOf,
  compileGraph,
  complete,
  type Device,
  type DeviceBuffer,
  type DType,
  decode,
  type Graph,
  type HostArray,
  inlineCalls,
  isFloat,
  type Precision,
  type Stage,
  traverse,
} from '@sinter/core';
import { evaluate } from '../evaluate.js';
import { type Case, dataOf, graphOf } from './case.js';

const GUARD_BYTES = 256;
const GUARD = 0xa5;
/** NaN in every float type, so that an element that is never written shows. */
const UNWRITTEN = 0xff;

/** The buffers of one test run, each with guard bytes after it. */
class GuardedBuffers {
  private readonly lengths = new Map<DeviceBuffer, number>();

  constructor(private readonly device: Device) {}

  create(contents: Uint8Array): DeviceBuffer {
    const guarded = new Uint8Array(contents.length + GUARD_BYTES).fill(GUARD);
    guarded.set(contents);
    const buffer = this.device.allocate(guarded.length);
    this.lengths.set(buffer, contents.length);
    this.device.upload(buffer, guarded);
    return buffer;
  }

  read(buffer: DeviceBuffer, label: string): Uint8Array {
    const length = this.lengths.get(buffer) as number;
    const guarded = new Uint8Array(length + GUARD_BYTES);
    this.device.download(buffer, guarded);
    const damaged = guarded.subarray(length).findIndex((byte) => byte !== GUARD);
    if (damaged >= 0) fail(`${label} has ${length} bytes, but byte ${length + damaged} was written`);
    return guarded.subarray(0, length);
  }

  freeAll(): void {
    for (const buffer of this.lengths.keys()) this.device.free(buffer);
  }
}

/** Compiles and runs a graph, and gives its outputs. It throws if a check fails, or on a write past an output's end. */
export function runCompiled(
  device: Device,
  graph: Graph,
  data: readonly HostArray[],
  precision: Precision = 'fp32',
): HostArray[] {
  const { prepare, main } = complete(compileGraph(graph, precision, device.target));
  const checks = traverse(graph.outputs).flatMap(({ op }) => (op.kind === 'check' ? [op.message] : []));
  const buffers = new GuardedBuffers(device);

  const run = (stage: Stage, available: readonly Argument[], sizes: readonly number[]): DeviceBuffer[] => {
    const outputs = sizes.map((bytes) => buffers.create(new Uint8Array(bytes).fill(UNWRITTEN)));
    const inputs = stage.inputs.map((index) => available[index]);
    const executable = complete(device.load(stage.program));
    try {
      executable.run(inputs, outputs);
      device.synchronize();
    } finally {
      executable.dispose();
    }
    return outputs;
  };

  try {
    const given = graph.parameters.map(({ op }, i) =>
      op.kind === 'parameter' && op.role === 'scalar' ? data[i] : buffers.create(bytesOf(data[i])),
    );
    const prepared = prepare ? run(prepare, given, prepare.outputBytes) : [];
    for (const [i, buffer] of prepared.entries()) buffers.read(buffer, `prepared weight ${i}`);
    const sizes = [...graph.outputs.map(byteLengthOf), ...(checks.length > 0 ? [checks.length] : [])];
    const results = run(main, [...given, ...prepared], sizes).map((buffer, i) => buffers.read(buffer, `output ${i}`));
    for (const [i, message] of checks.entries()) if (!results[graph.outputs.length][i]) fail(message);
    return graph.outputs.map(({ dtype, size }, i) => new (arrayTypeOf(dtype))(results[i].buffer, 0, size));
  } finally {
    buffers.freeAll();
  }
}

/** About one rounding for the 16-bit floats, and some tens for the others, whose sums may run in any order. */
const TOLERANCES: Partial<Record<DType, number>> = { float16: 1e-3, bfloat16: 8e-3, float32: 3e-6, float64: 1e-13 };

/** Integers must be equal. Floats must agree on NaN and the infinities, and elsewhere in relative norm. */
export function expectClose(
  actual: HostArray,
  expected: HostArray,
  dtype: DType,
  tolerance = TOLERANCES[dtype] ?? 0,
  label = 'the result',
): void {
  if (actual.length !== expected.length) fail(`${label} has ${actual.length} elements, not ${expected.length}`);
  const [got, wanted] = [decode(actual, dtype), decode(expected, dtype)];
  const show = (i: number): string => `element ${i} of ${got.length} is ${got[i]}, not ${wanted[i]}`;
  let [errors, squares, worst, worstAt] = [0, 0, 0, 0];
  for (let i = 0; i < got.length; i++) {
    if (!isFloat(dtype) || !Number.isFinite(got[i]) || !Number.isFinite(wanted[i])) {
      if (!Object.is(got[i], wanted[i])) fail(`${label} (${dtype}): ${show(i)}`);
      continue;
    }
    const error = Math.abs(Number(got[i]) - Number(wanted[i]));
    // Squares of float64's largest numbers would overflow, and then any error would pass.
    errors = Math.hypot(errors, error);
    squares = Math.hypot(squares, Number(wanted[i]));
    if (error > worst) [worst, worstAt] = [error, i];
  }
  if (!(errors <= tolerance * squares)) {
    fail(
      `${label} (${dtype}): the error ${(errors / squares).toExponential(2)} exceeds ${tolerance}; ${show(worstAt)}`,
    );
  }
}

export interface CheckOptions {
  readonly precision?: Precision;
  readonly seed?: number;
  readonly tolerance?: number;
}

/** Runs a case compiled on `device`, and compares every output with what `evaluate` gives. */
export function checkCase(device: Device, testCase: Case, options: CheckOptions = {}): void {
  const { precision, seed, tolerance = testCase.tolerance } = options;
  const [graph, data] = [graphOf(testCase), dataOf(testCase, seed)];
  const expected = evaluate(inlineCalls(graph), data);
  for (const [i, actual] of runCompiled(device, graph, data, precision).entries()) {
    expectClose(actual, expected[i], graph.outputs[i].dtype, tolerance, `${testCase.name}, output ${i}`);
  }
}
