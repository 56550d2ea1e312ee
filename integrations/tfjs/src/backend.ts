import { arrayTypeOf, type Complex, type DType, type HostArray, reshape, SinterError, type Value } from '@sinter/core';
import type { Runtime } from '@sinter/runtime';
import {
  type BackendTimingInfo,
  type BackendValues,
  backend_util,
  type DataType,
  engine,
  KernelBackend,
  type MemoryInfo,
  type Tensor,
  type TensorInfo,
  util,
} from '@tensorflow/tfjs-core';
import { insideTidy } from './flushes.js';

export const BACKEND_NAME = 'sinter';

/** What a dataId stands for. Tensors that share it may differ in shape. */
interface Entry {
  references: number;
  /** The elements, or their real parts. Strings have none. */
  readonly value: Value | undefined;
  readonly imag: Value | undefined;
  readonly strings: Uint8Array[] | undefined;
  /** `lasting` data was written outside any tidy, as the weights of a graph model are. */
  readonly origin: 'computed' | 'written' | 'lasting';
  weight: boolean;
}

/** What `tf.memory()` adds for this backend. */
export interface SinterMemoryInfo extends MemoryInfo {
  /** Bytes in tensors that have been computed, and in transformed weights. */
  numBytesInGPU: number;
  /** Bytes that Sinter holds on the device, spare blocks included. */
  numBytesInGPUAllocated: number;
}

// `instanceof Variable` runs a slow custom test.
const isVariable = (tensor: TensorInfo): boolean => (tensor as { trainable?: boolean }).trainable !== undefined;

/** `Uint8Array.from` would first list every number on the heap. */
const flagsOf = (numbers: ArrayLike<number>): Uint8Array =>
  new Uint8Array(numbers.length).map((_, i) => (numbers[i] ? 1 : 0));

function typed(values: BackendValues, dtype: DType): HostArray {
  const ArrayType = arrayTypeOf(dtype);
  if (values instanceof ArrayBuffer) return new ArrayType(values, 0, values.byteLength / ArrayType.BYTES_PER_ELEMENT);
  const numbers = values as Float32Array;
  if (dtype === 'bool') {
    const isClean = values instanceof Uint8Array && !values.some((byte) => byte > 1);
    return isClean ? values : flagsOf(numbers);
  }
  if (values instanceof ArrayType) return values as HostArray;
  return dtype === 'int32' ? new Int32Array(numbers) : new Float32Array(numbers);
}

/** Keeps tfjs's data as values of one runtime. Kernels only record work; `flushes.ts` says when it is sent. */
export class SinterBackend extends KernelBackend {
  private readonly entries = new Map<object, Entry>();
  private complexEntries = 0;

  constructor(readonly runtime: Runtime) {
    super();
  }

  /**
   * The value of a numeric tensor, in the tensor's shape. A variable is marked as a weight, and so is long-lived data
   * that is used where a weight would be.
   */
  valueFor(tensor: TensorInfo, inPlaceOfWeight = false): Value {
    const entry = this.entryOf(tensor.dataId);
    if (!entry.value) throw new SinterError('INVALID_ARGUMENT', 'a string tensor was given where numbers are needed');
    if (!entry.weight) {
      const lasts = entry.origin === 'lasting' || (entry.origin === 'written' && (tensor as Tensor).kept);
      if (isVariable(tensor) || (inPlaceOfWeight && lasts)) this.markWeight(entry);
    }
    return reshape(entry.value, tensor.shape);
  }

  complexFor(tensor: TensorInfo): Complex {
    return { real: this.valueFor(tensor), imag: reshape(this.entryOf(tensor.dataId).imag as Value, tensor.shape) };
  }

  /** The elements of a numeric tensor if the host has them. They must not be changed. */
  peek(tensor: TensorInfo): HostArray | undefined {
    const { value } = this.entryOf(tensor.dataId);
    return value && this.runtime.peek(value);
  }

  /** Whether the tensor's elements exist already, and are not those of a weight. */
  isEvaluatedData(tensor: TensorInfo): boolean {
    const { value, weight } = this.entryOf(tensor.dataId);
    return !weight && value?.op.kind === 'parameter';
  }

  /** A kernel's result: a new dataId that holds `value`. */
  output(value: Value): TensorInfo {
    const dataId = {};
    this.store(dataId, 1, 'computed', this.runtime.hold(value));
    return { dataId, shape: value.shape as number[], dtype: value.dtype as DataType };
  }

  complexOutput({ real, imag }: Complex): TensorInfo {
    const dataId = {};
    this.runtime.hold(real);
    try {
      this.runtime.hold(imag);
    } catch (error) {
      this.runtime.release(real);
      throw error;
    }
    this.store(dataId, 1, 'computed', real, imag);
    return { dataId, shape: real.shape as number[], dtype: 'complex64' };
  }

  /** A kernel's result that shares the data of `tensor`. */
  alias(tensor: TensorInfo, shape: number[]): TensorInfo {
    const entry = this.entryOf(tensor.dataId);
    if (!entry.weight && isVariable(tensor)) this.markWeight(entry);
    entry.references++;
    return { dataId: tensor.dataId, shape, dtype: tensor.dtype };
  }

  override write(values: BackendValues, shape: number[], dtype: DataType): object {
    const dataId = {};
    this.move(dataId, values, shape, dtype, 1);
    return dataId;
  }

  override move(dataId: object, values: BackendValues, shape: number[], dtype: DataType, references: number): void {
    const origin = insideTidy() ? 'written' : 'lasting';
    if (dtype === 'string') {
      this.store(dataId, references, origin, undefined, undefined, values as Uint8Array[]);
    } else if (dtype === 'complex64') {
      const parts = backend_util.splitRealAndImagArrays(typed(values, 'float32') as Float32Array);
      const [real, imag] = [parts.real, parts.imag].map((part) => this.runtime.fromHost(part, shape, 'float32'));
      this.store(dataId, references, origin, real, imag);
    } else {
      this.store(dataId, references, origin, this.runtime.fromHost(typed(values, dtype), shape, dtype));
    }
  }

  override readSync(dataId: object): BackendValues {
    const { value, imag, strings } = this.beforeRead(dataId);
    if (!value) return strings as Uint8Array[];
    const data = this.runtime.read(value) as Float32Array;
    return imag ? backend_util.mergeRealAndImagArrays(data, this.runtime.read(imag) as Float32Array) : data;
  }

  override async read(dataId: object): Promise<BackendValues> {
    const { value, imag, strings } = this.beforeRead(dataId);
    if (!value) return strings as Uint8Array[];
    if (!imag) return (await this.runtime.readAsync(value)) as Float32Array;
    const parts = await Promise.all([this.runtime.readAsync(value), this.runtime.readAsync(imag)]);
    return backend_util.mergeRealAndImagArrays(parts[0] as Float32Array, parts[1] as Float32Array);
  }

  override incRef(dataId: object): void {
    this.entryOf(dataId).references++;
  }

  override refCount(dataId: object): number {
    return this.entries.get(dataId)?.references ?? 0;
  }

  override disposeData(dataId: object, force = false): boolean {
    const entry = this.entries.get(dataId);
    if (!entry) return true;
    if (--entry.references > 0 && !force) return false;
    this.entries.delete(dataId);
    if (entry.value) this.runtime.release(entry.value);
    if (entry.imag) {
      this.runtime.release(entry.imag);
      this.complexEntries--;
    }
    return true;
  }

  /** tfjs counts a complex tensor as three: itself and its two parts. */
  override numDataIds(): number {
    return this.entries.size + 2 * this.complexEntries;
  }

  override memory(): SinterMemoryInfo & { unreliable: boolean } {
    const { used, reserved } = this.runtime.device.memory();
    // The engine fills in the counts of tensors.
    const counts = { numTensors: 0, numDataBuffers: 0, numBytes: 0, reasons: [] };
    return { ...counts, unreliable: false, numBytesInGPU: used, numBytesInGPUAllocated: reserved };
  }

  override timerAvailable(): boolean {
    return true;
  }

  /** From an idle device until it has done what `work` recorded. It blocks, so that later work is not counted. */
  override time(work: () => void): Promise<BackendTimingInfo> {
    this.runtime.synchronize();
    const start = util.now();
    work();
    this.runtime.synchronize();
    return Promise.resolve({ kernelMs: util.now() - start });
  }

  override floatPrecision(): 32 {
    return 32;
  }

  override dispose(): void {
    for (const dataId of this.entries.keys()) this.disposeData(dataId, true);
  }

  private store(
    dataId: object,
    references: number,
    origin: Entry['origin'],
    value?: Value,
    imag?: Value,
    strings?: Uint8Array[],
  ): void {
    this.entries.set(dataId, { references, value, imag, strings, origin, weight: false });
    if (imag) this.complexEntries++;
  }

  /** Data that another backend holds is moved here first. */
  private entryOf(dataId: object): Entry {
    const entry = this.entries.get(dataId);
    if (entry) return entry;
    const owner = engine().state.tensorInfo.get(dataId)?.backend;
    if (!owner || owner === this) throw new SinterError('DISPOSED', 'a tensor was used after it was disposed');
    engine().moveData(this, dataId);
    return this.entries.get(dataId) as Entry;
  }

  private markWeight(entry: Entry): void {
    entry.weight = true;
    if (entry.value) this.runtime.markWeight(entry.value);
  }

  /** A read outside any tidy ends a step, unless the host has the answer: graph models read shapes in mid-run. */
  private beforeRead(dataId: object): Entry {
    const entry = this.entryOf(dataId);
    if (entry.value && !insideTidy() && !this.runtime.peek(entry.value)) this.runtime.flush();
    return entry;
  }
}
