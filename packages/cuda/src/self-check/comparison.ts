// Runs a case as any program is run, and compares its results with the reference device's.

import {
  alignUp,
  arrayTypeOf,
  byteLengthOf,
  bytesOf,
  type Coroutine,
  compileGraph,
  type Device,
  type DType,
  decode,
  type Executable,
  encode,
  type Graph,
  type HostArray,
  isFloat,
  precisionOn,
  SinterError,
  traverse,
  type Value,
} from '@sinter/core';
import { compute } from '@sinter/cpu';
import type { DeviceContext } from '../device-context.js';
import { CudaExecutable } from '../exact/executable.js';
import { queuedWork } from '../jobs.js';
import type { Case } from './cases.js';

/** Several roundings of the narrowest type that may be involved. What miscomputes is off by far more. */
const toleranceFor = (dtype: DType): number => (dtype === 'bfloat16' ? 5e-2 : 1e-2);

const waveFor = ({ size, dtype }: Value, seed: number): HostArray =>
  encode(
    Array.from({ length: size }, (_, i) => (isFloat(dtype) ? 1 : 127) * Math.sin(i * i + 7 * seed * i + seed)),
    dtype,
  );

function* referenceOf({ parameters, outputs }: Graph, data: readonly HostArray[]): Coroutine<HostArray[]> {
  const known = new Map(parameters.map((value, i) => [value, data[i]]));
  const dataOf = (value: Value): HostArray => known.get(value) as HostArray;
  for (const value of traverse(outputs)) {
    if (!known.has(value)) known.set(value, compute(value, value.inputs.map(dataOf)));
    yield;
  }
  return outputs.map(dataOf);
}

function relativeError(actual: HostArray, expected: HostArray): number {
  let [difference, norm] = [0, 0];
  for (let i = 0; i < expected.length; i++) {
    difference += (Number(actual[i]) - Number(expected[i])) ** 2;
    norm += Number(expected[i]) ** 2;
  }
  return Math.sqrt(difference / norm);
}

/** The outputs' elements. It counts towards no user's memory. */
function* resultsOf(
  { gpu, pool }: DeviceContext,
  executable: Executable,
  data: readonly HostArray[],
  outputs: readonly Value[],
): Coroutine<HostArray[]> {
  const offsets = [0];
  for (const bytes of [...data.map(({ byteLength }) => byteLength), ...outputs.map(byteLengthOf)]) {
    offsets.push(offsets[offsets.length - 1] + alignUp(bytes));
  }
  // All ones is NaN in every type, so what is not written does not pass.
  const memory = new Uint8Array(offsets.pop() as number).fill(0xff);
  for (const [i, each] of data.entries()) memory.set(bytesOf(each), offsets[i]);
  const { addon, handle } = gpu;
  const { peak } = pool.budget;
  const block = pool.take(memory.length);
  const { address } = block;
  let download: ReturnType<typeof addon.beginDownload>;
  try {
    const buffers = offsets.map((offset) => ({ address: address + offset, capacity: memory.length - offset }));
    addon.upload(handle, address, memory);
    executable.run(buffers.slice(0, data.length), buffers.slice(data.length));
    download = addon.beginDownload(handle, address, memory.length);
  } finally {
    pool.giveBack(block);
    pool.budget.peak = peak;
  }
  yield* queuedWork(gpu);
  addon.finishDownload(handle, download, memory);
  return outputs.map(({ dtype, size }, i) => new (arrayTypeOf(dtype))(memory.buffer, offsets[data.length + i], size));
}

/** How a case's results are wrong, or '' if they are right or its engine has nothing for that type. */
export function* faultIn(
  device: Device & { readonly context: DeviceContext },
  { engine, policy, graphIn }: Case,
  dtype: DType,
): Coroutine<string> {
  const graph = graphIn(dtype);
  const { main } = yield* compileGraph(graph, { ...policy, precision: precisionOn(device, 'tf32') }, device.target);
  let executable: Executable | undefined;
  try {
    const loaded = yield* CudaExecutable.load(device.context, main.program);
    executable = loaded;
    const usesEngine = (): boolean => loaded.describe().some((step) => step.engine === engine);
    if (!usesEngine()) return '';
    const data = graph.parameters.map(waveFor);
    const expected = yield* referenceOf(graph, data);
    const inputs = main.inputs.map((index) => data[index]);
    const actual = yield* resultsOf(device.context, loaded, inputs, graph.outputs);
    if (!usesEngine()) throw new SinterError('DEVICE', 'it refuses to launch');
    const errors = graph.outputs.map(({ dtype }, i) =>
      relativeError(decode(actual[i], dtype), decode(expected[i], dtype)),
    );
    const error = Math.max(...errors);
    return error <= toleranceFor(dtype) ? '' : `its relative error in ${dtype} is ${error.toPrecision(2)}`;
  } catch (error) {
    if (error instanceof SinterError && error.code === 'INVALID_SETTING') return '';
    throw error;
  } finally {
    executable?.dispose();
  }
}
