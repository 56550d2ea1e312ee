import {
  arrayTypeOf,
  byteLengthOf,
  bytesOf,
  checkShape,
  type Device,
  type DType,
  encode,
  extract,
  type HostArray,
  invalid,
  isFloat,
  type MemoryReport,
  type Precision,
  parameter,
  type Scalar,
  type Shape,
  SinterError,
  type StepReport,
  show,
  sizeOf,
  type TensorType,
  traverse,
  type Value,
} from '@sinter/core';
import { Admission, checkUsable, computeOnHost, HOST_ELEMENTS, siteOfData } from './admission.js';
import { CompiledFunction } from './compiled-function.js';
import { Evaluator } from './evaluator.js';
import { Cell, cellOf, Ledger, type Trace } from './ledger.js';
import { type Observer, Plan, PlanContext } from './plan.js';
import { settings } from './settings.js';
import { failureOf } from './status.js';
import { Storage } from './storage.js';

/** Pending work is sent at the next `pause` beyond `soft`, and at the next op beyond `hard`. */
export interface Caps {
  readonly soft: { readonly nodes: number; readonly bytes: number };
  readonly hard: { readonly nodes: number; readonly bytes: number };
}

const CAPS: Caps = { soft: { nodes: 1 << 15, bytes: 2 ** 30 }, hard: { nodes: 1 << 17, bytes: 2 ** 32 } };

/** Integer data up to this size stays on the host as well, because it is so often sliced into indices. */
const HOST_INTEGER_BYTES = 1 << 20;

export interface RuntimeStats {
  readonly programsCompiled: number;
  readonly programsRun: number;
  /** Values that are recorded and not yet sent. */
  readonly pendingNodes: number;
  /** How often each op has left the device for the host's CPU path. */
  readonly fallbacks: Readonly<Record<string, number>>;
  readonly memory: MemoryReport;
}

export interface TimedStepReport extends StepReport {
  readonly milliseconds: number;
}

/**
 * Lazy evaluation on one device. A face builds values with core's ops from values that it holds, calls `hold` on each
 * that it gives to its user, and `release` when the user is done with it. Values in between need neither.
 */
export class Runtime {
  private readonly ledger = new Ledger();
  private readonly context: PlanContext;
  private readonly admission: Admission;
  private readonly evaluator: Evaluator;
  private readonly fallbacks = new Map<string, number>();
  private traces = 0;
  private taskEnd: NodeJS.Immediate | undefined;

  constructor(
    readonly device: Device,
    private readonly caps = CAPS,
  ) {
    this.context = new PlanContext(device);
    this.admission = new Admission(device, this.ledger);
    this.evaluator = new Evaluator(this.context, this.ledger);
  }

  /** True inside `compile`, where a face should inline a compiled function instead of running it. */
  get tracing(): boolean {
    return this.traces > 0;
  }

  owns(value: Value): boolean {
    return cellOf(value)?.ledger === this.ledger;
  }

  /** A held value with a copy of `data`. Such values are inputs of a program, and never part of its key. */
  fromHost(data: HostArray, shape: Shape, dtype: DType): Value {
    checkShape('tensor', shape);
    const ArrayType = arrayTypeOf(dtype);
    if (data.length !== sizeOf(shape) || data.BYTES_PER_ELEMENT !== ArrayType.BYTES_PER_ELEMENT) {
      invalid('tensor', `a ${data.constructor.name} of ${data.length} elements is not a ${dtype}${show(shape)}`);
    }
    const storage = new Storage(this.device, data.byteLength);
    if (data.length <= HOST_ELEMENTS || (!isFloat(dtype) && data.byteLength <= HOST_INTEGER_BYTES)) {
      storage.host = new ArrayType(data.length);
      if (data instanceof ArrayType) storage.host.set(data as never);
      else bytesOf(storage.host).set(bytesOf(data));
    } else {
      storage.upload(data);
    }
    return this.wrap({ shape: [...shape], dtype }, storage);
  }

  /** A held scalar that is data: use it for a number that changes from step to step. */
  scalar(value: Scalar, dtype: DType): Value {
    return this.fromHost(encode([value], dtype), [], dtype);
  }

  /** Adds a handle to `value`, which is computed by the next boundary unless all its handles are released first. */
  hold(value: Value): Value {
    if (cellOf(value)?.alive) checkUsable(value, this.ledger);
    else this.admission.admit(value);
    this.ledger.addHandle(value);
    if (this.ledger.pending.size === 0 || this.tracing) return value;
    if (settings().eager) this.holdEagerly(value);
    else if (this.exceeds(this.caps.hard)) this.boundary();
    else this.taskEnd ??= setImmediate(this.endTask);
    return value;
  }

  release(value: Value): void {
    if (!this.owns(value) || cellOf(value).handles === 0) {
      throw new SinterError('DISPOSED', 'a value was released more often than it was held');
    }
    this.ledger.dropHandle(value);
  }

  /** Says that a held value will be used again and again, so that transforms of it are done once and kept. */
  markWeight(value: Value): Value {
    const cell = checkUsable(value, this.ledger);
    cell.weight = true;
    if (cell.storage) cell.storage.weight = true;
    return value;
  }

  /** Sends all pending work. A face calls it where a step ends, so that equal steps give equal graphs. It never throws. */
  boundary(): void {
    if (this.ledger.pending.size > 0 && !this.tracing) this.evaluator.sendAll();
  }

  /** A lesser boundary, such as the end of an inner scope. It sends only when much is pending. */
  pause(): void {
    if (this.exceeds(this.caps.soft)) this.boundary();
  }

  /** The elements of a held value if the host has them without the device's help. They must not be changed. */
  peek(value: Value): HostArray | undefined {
    const { storage, site } = checkUsable(value, this.ledger);
    return storage ? storage.host : site === 'device' ? undefined : computeOnHost(value);
  }

  /** The elements of a held value, in a new array. It sends only the work that the value needs, and blocks. */
  read(value: Value): HostArray {
    const data = new (arrayTypeOf(value.dtype))(value.size);
    const storage = this.copyOrResolve(value, bytesOf(data));
    if (!storage) return data;
    this.device.download(storage.onDevice(), bytesOf(data));
    if (storage.status?.run.open) this.context.statuses.fetch();
    const failure = failureOf(storage.status);
    if (failure) throw failure;
    return data;
  }

  /** As `read`, but waits off the JavaScript thread. The value may be released as soon as this returns. */
  async readAsync(value: Value): Promise<HostArray> {
    const data = new (arrayTypeOf(value.dtype))(value.size);
    await this.readInto(value, bytesOf(data));
    return data;
  }

  /** As `readAsync`, into memory that the caller keeps valid until the promise settles. */
  async readInto(value: Value, into: Uint8Array): Promise<void> {
    if (into.length !== byteLengthOf(value)) invalid('read', `${into.length} bytes cannot hold ${byteLengthOf(value)}`);
    const storage = this.copyOrResolve(value, into);
    if (!storage) return;
    const { status } = storage;
    const copied = this.device.downloadAsync(storage.onDevice(), into);
    const checked = status?.run.open ? this.context.statuses.fetchAsync() : undefined;
    // The caller may free `into` once this settles, so the copy is awaited even if the status fails first.
    await Promise.all([copied, checked]).finally(() => copied);
    const failure = failureOf(status);
    if (failure) throw failure;
  }

  /** Sends all pending work, and blocks until the device has done it. */
  synchronize(): void {
    this.boundary();
    this.device.synchronize();
  }

  /** As `synchronize`, but waits off the JavaScript thread. */
  finished(): Promise<void> {
    this.boundary();
    return this.device.finished();
  }

  /**
   * Calls `trace` once with stand-ins of the given types, and compiles what it returns. Other values that it uses
   * become weights of the result, and must still be held when it returns.
   */
  compile(
    trace: (inputs: readonly Value[]) => readonly Value[],
    types: readonly TensorType[],
    precision: Precision = settings().precision,
  ): CompiledFunction {
    this.boundary();
    const token: Trace = { open: true };
    const inputs = types.map((type) => this.standIn(type, token));
    const held = [...inputs];
    this.traces++;
    try {
      const outputs = trace(inputs);
      for (const output of outputs) held.push(this.hold(output));
      const others = traverse(outputs).filter((value) => value.op.kind === 'parameter' && !inputs.includes(value));
      const captured = this.resolve(others);
      const roleAt = (index: number) => (index < inputs.length ? 'input' : 'weight');
      const graph = extract([...inputs, ...others], outputs, (value, index) => parameter(value, roleAt(index)));
      const typesOf = (values: readonly Value[]): TensorType[] => values.map(({ shape, dtype }) => ({ shape, dtype }));
      const linkage = { resolve: this.resolve.bind(this), wrap: this.wrap.bind(this) };
      const plan = new Plan(this.context, graph, precision);
      return new CompiledFunction(linkage, plan, typesOf(inputs), typesOf(outputs), captured);
    } finally {
      this.traces--;
      token.open = false;
      for (const value of held) this.ledger.dropHandle(value);
    }
  }

  /** Calls `work`, and says what ran each step of the programs that it sent or left pending. */
  explain(work: () => void): StepReport[] {
    const steps: StepReport[][] = [];
    this.observe(work, { timed: false, ran: (plan) => steps.push(plan.describe()) });
    return steps.flat();
  }

  /** As `explain`, with the time that each step takes when launched on its own. */
  profile(work: () => void): TimedStepReport[] {
    const steps: TimedStepReport[][] = [];
    const ran: Observer['ran'] = (plan, times = []) =>
      steps.push(plan.describe().map((step, i) => ({ ...step, milliseconds: times[i] })));
    this.observe(work, { timed: true, ran });
    return steps.flat();
  }

  /** Calls `work`, and does all compiling and tuning for the programs that it sent or left pending. */
  warmup(work: () => void): void {
    this.observe(work, { timed: false, ran: (plan) => plan.optimise() });
  }

  /** A face calls this before it runs `op` on the host's CPU path. Under `strict` it throws; otherwise it counts. */
  fallback(op: string, reason: string, strict = settings().strict): void {
    if (strict) throw new SinterError('FALLBACK', `${op} would run on the host's CPU, which strict forbids: ${reason}`);
    this.fallbacks.set(op, (this.fallbacks.get(op) ?? 0) + 1);
  }

  stats(): RuntimeStats {
    return {
      programsCompiled: this.context.compiled,
      programsRun: this.context.runs,
      pendingNodes: this.ledger.pendingNodes,
      fallbacks: Object.fromEntries(this.fallbacks),
      memory: this.device.memory(),
    };
  }

  private readonly endTask = (): void => {
    this.taskEnd = undefined;
    this.boundary();
  };

  private exceeds({ nodes, bytes }: Caps['soft']): boolean {
    return this.ledger.pendingNodes > nodes || this.ledger.pendingBytes > bytes;
  }

  private holdEagerly(value: Value): void {
    try {
      const [storage] = this.resolve([value]);
      this.device.synchronize();
      this.context.statuses.fetch();
      const failure = failureOf(storage.status);
      if (failure) throw failure;
    } catch (error) {
      this.ledger.dropHandle(value);
      throw error;
    }
  }

  private observe(work: () => void, observer: Observer): void {
    this.boundary();
    const outer = this.context.observer;
    this.context.observer = observer;
    try {
      work();
      this.boundary();
    } finally {
      this.context.observer = outer;
    }
  }

  private standIn({ shape, dtype }: TensorType, trace: Trace): Value {
    checkShape('compile', shape);
    const value = parameter({ shape: [...shape], dtype });
    value.record = Object.assign(new Cell(this.ledger), { trace });
    this.ledger.addHandle(value);
    return value;
  }

  private wrap(type: TensorType, storage: Storage): Value {
    const value = parameter(type);
    const cell = new Cell(this.ledger);
    cell.storage = storage;
    cell.site = siteOfData(value, storage);
    value.record = cell;
    this.ledger.addHandle(value);
    return value;
  }

  private resolve(values: readonly Value[]): Storage[] {
    for (const value of values) {
      const { trace, alive } = checkUsable(value, this.ledger);
      if (trace) invalid('compile', 'a tensor cannot be read while the function is traced: it has no elements yet');
      if (!alive) throw new SinterError('DISPOSED', 'a tensor was used after it was disposed');
    }
    this.evaluator.sendFor(values);
    return values.map((value) => {
      const storage = cellOf(value).storage as Storage;
      if (storage.error !== undefined) throw storage.error;
      return storage;
    });
  }

  /** Fills `into` if the host has the elements. Otherwise it gives the storage to download. */
  private copyOrResolve(value: Value, into: Uint8Array): Storage | undefined {
    const known = this.peek(value);
    if (known) into.set(bytesOf(known));
    return known ? undefined : this.resolve([value])[0];
  }
}
