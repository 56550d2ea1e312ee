import {
  type Allowance,
  byteLengthOf,
  bytesOf,
  type Coroutine,
  type Device,
  type DType,
  encode,
  type HostArray,
  hostArrayOf,
  invalid,
  type MemoryReport,
  type Policy,
  type Precision,
  policyOf,
  type Scalar,
  type Shape,
  SinterError,
  type StepReport,
  type TensorType,
  type Value,
} from '@sinter/core';
import { Admission, checkUsable } from './evaluation/admission.js';
import { Evaluator } from './evaluation/evaluator.js';
import { cellOf, Ledger } from './evaluation/ledger.js';
import { Reader } from './evaluation/reader.js';
import type { StatusLog } from './evaluation/status.js';
import { measurePeak, type Peak } from './profiling/peak.js';
import { Profile, type TimedRun, type TimedStepReport, timingInto } from './profiling/profile.js';
import type { CompiledFunction } from './programs/compiled-function.js';
import { GraphPrograms, type TracedGraph } from './programs/graph-programs.js';
import type { OpenFunction } from './programs/open-function.js';
import { type Observer, PlanContext } from './programs/plan.js';
import { GraphFamily } from './programs/recorded-graphs.js';
import { type PausingTraceable, type Recording, type Traceable, Tracer } from './programs/tracer.js';
import { currentPolicy, type Settings, settings } from './settings.js';
import type { Storage } from './storage/storage.js';

/** Pending work is sent at the next `pause` beyond `soft`, and at the next op beyond `hard`. */
export interface Caps {
  readonly soft: { readonly nodes: number; readonly bytes: number };
  readonly hard: { readonly nodes: number; readonly bytes: number };
}

const CAPS: Caps = { soft: { nodes: 1 << 15, bytes: 2 ** 30 }, hard: { nodes: 1 << 17, bytes: 2 ** 32 } };

/** What this thread has done on a device. */
export interface RuntimeStats {
  /** It stops growing once a loop repeats the same work. */
  readonly programsCompiled: number;
  /** How many of those were made in the background, for shapes that kept coming. */
  readonly hotPrograms: number;
  /** How often work has been sent to the device. */
  readonly programsRun: number;
  /** How often a KV cache was copied to be appended to: it was full, or a longer version of it was still held. */
  readonly cacheCopies: number;
  /** Values that are recorded and not yet sent. */
  readonly pendingNodes: number;
  /** How often each op has left the device for the host's CPU path. */
  readonly fallbacks: Readonly<Record<string, number>>;
  /** As `memory()` gives it. */
  readonly memory: MemoryReport;
}

/**
 * Lazy evaluation on one device. A frontend builds values with core's ops from values that it holds, calls `hold` on each
 * that it gives to its user, and `release` when the user is done with it. Values in between need neither.
 */
export class Runtime {
  private readonly ledger = new Ledger();
  private readonly context: PlanContext;
  private readonly admission: Admission;
  private readonly evaluator: Evaluator;
  private readonly reader: Reader;
  private readonly tracer: Tracer;
  private readonly fallbacks = new Map<string, number>();
  private readonly observers = new Set<Observer>();
  private readonly allowances = new WeakMap<object, Allowance>();
  private measuredPeak: Peak | undefined;
  private taskEnd: NodeJS.Immediate | undefined;

  constructor(
    readonly device: Device,
    private readonly caps = CAPS,
    /** The value of the setting `device` that finds it. */
    readonly name: string = device.kind,
  ) {
    this.context = new PlanContext(device);
    device.budget.dropCaches = () => this.context.transforms.makeRoom();
    this.admission = new Admission(device, this.ledger);
    this.evaluator = new Evaluator(this.context, this.ledger, this.admission);
    this.reader = new Reader(this.context, this.ledger, this.evaluator);
    this.tracer = new Tracer(this.context, this.ledger, this.admission, this.evaluator);
  }

  /** True inside `compile`, where a frontend should inline a compiled function instead of running it. */
  get tracing(): boolean {
    return this.tracer.active;
  }

  get statuses(): StatusLog {
    return this.context.statuses;
  }

  /** Computes held values if need be, and gives their storage, for code that moves whole buffers. */
  resolve(values: readonly Value[]): Storage[] {
    return this.evaluator.resolve(values);
  }

  /** A new held value whose elements are `storage`. With an `order`, it is their transpose, computed only if it is read. */
  wrap(type: TensorType, storage: Storage, order?: readonly number[]): Value {
    return order ? this.admission.wrapTransposed(type, storage, order) : this.admission.wrap(type, storage);
  }

  owns(value: Value): boolean {
    return cellOf(value)?.ledger === this.ledger;
  }

  /** A held value with a copy of `data`. Such values are inputs of a program, and never part of its key. */
  fromHost(data: HostArray, shape: Shape, dtype: DType): Value {
    return this.admission.fromHost(data, shape, dtype);
  }

  /** As `fromHost`, but a large copy is made off the JavaScript thread. `data` must not change until it settles. */
  fromHostAsync(data: HostArray, shape: Shape, dtype: DType): Promise<Value> {
    return this.admission.fromHostAsync(data, shape, dtype);
  }

  /** A held scalar that is data: use it for a number that changes from step to step. */
  scalar(value: Scalar, dtype: DType): Value {
    return this.fromHost(encode([value], dtype), [], dtype);
  }

  /** Adds a handle to `value`, which is computed by the next flush unless all its handles are released first. */
  hold(value: Value): Value {
    this.admission.hold(value);
    if (this.ledger.pending.size === 0 || this.tracing) return value;
    if (settings().eager) this.holdEagerly(value);
    else if (this.exceeds(this.caps.hard)) this.flush();
    else this.taskEnd ??= setImmediate(this.endTask);
    return value;
  }

  release(value: Value): void {
    if (!this.owns(value) || cellOf(value).handles === 0) {
      throw new SinterError('DISPOSED', 'a value was released more often than it was held');
    }
    this.ledger.dropHandle(value);
  }

  /**
   * Leaves a held value out of every flush until it is used or read. One that is released before that, as a layer's
   * initial weights are when others are loaded, is never computed.
   */
  defer(value: Value): void {
    this.ledger.defer(value);
  }

  isDeferred(value: Value): boolean {
    return this.ledger.isDeferred(value);
  }

  /** Says that a held value will be used again and again, so that transforms of it are done once and kept. */
  markWeight(value: Value): Value {
    const cell = checkUsable(value, this.ledger);
    if (cell.storage && !cell.weight) cell.storage.weightMarks++;
    cell.weight = true;
    return value;
  }

  /**
   * Sends all pending work. A frontend calls it where a step ends, so that equal steps give equal graphs. It never throws.
   */
  flush(): void {
    if (this.ledger.pending.size > 0 && !this.tracing) this.evaluator.sendAll();
  }

  /** A lesser flush, such as the end of an inner scope. It sends only when much is pending. */
  pause(): void {
    if (this.exceeds(this.caps.soft)) this.flush();
  }

  /** The elements of a held value if the host has them without the device's help. They must not be changed. */
  peek(value: Value): HostArray | undefined {
    return this.reader.peek(value);
  }

  /** The elements of a held value, in a new array. It sends only the work that the value needs, and blocks. */
  read(value: Value): HostArray {
    const data = hostArrayOf(value.dtype, value.size, 'any');
    this.reader.read(value, bytesOf(data));
    return data;
  }

  /** As `read`, but waits off the JavaScript thread. The value may be released as soon as this returns. */
  async readAsync(value: Value): Promise<HostArray> {
    const data = hostArrayOf(value.dtype, value.size, 'any');
    await this.readInto(value, bytesOf(data));
    return data;
  }

  /** As `readAsync`, into the caller's memory. */
  async readInto(value: Value, into: Uint8Array): Promise<void> {
    if (into.length !== byteLengthOf(value)) invalid('read', `${into.length} bytes cannot hold ${byteLengthOf(value)}`);
    const { length } = into;
    try {
      await this.reader.readAsync(value, into);
    } catch (error) {
      if (into.length === length) throw error;
      invalid('read', 'the array was transferred or resized before it was filled');
    }
  }

  /** Sends all pending work, and blocks until the device has done it. */
  synchronize(): void {
    this.flush();
    this.device.synchronize();
  }

  /** As `synchronize`, but waits off the JavaScript thread. */
  async finished(): Promise<void> {
    this.flush();
    await Promise.all([this.device.finished(), this.context.statuses.fetchAsync()]);
  }

  /**
   * Calls `trace` once with placeholders of the given types, and makes a function of what it returns. Other values that
   * it uses become weights of the result, and must still be held when it returns. What `policy` leaves out comes from the
   * process's settings. Functions of one `family` that differ only in their sizes share a general program.
   */
  compile(
    trace: Traceable,
    types: readonly TensorType[],
    policy: Precision | Partial<Policy> = {},
    family?: GraphFamily,
  ): CompiledFunction {
    this.flush();
    return this.tracer.compile(trace, types, policyOf(policy, currentPolicy()), family);
  }

  /** For `compile`. The caller disposes of it. */
  newFamily(label: string): GraphFamily {
    return new GraphFamily(this.context, label);
  }

  /** For a function whose graph `graphOf` traces with some sizes left open. The caller disposes of it. */
  newOpenFunction(label: string): OpenFunction {
    return this.tracer.open(label, currentPolicy());
  }

  /** For a frontend that knows its graph's variables, and traces it with `graphOf`. The caller disposes of them. */
  newPrograms<Traced extends TracedGraph>(label: string, policy: Partial<Policy>): GraphPrograms<Traced> {
    return new GraphPrograms(this.context, policyOf(policy, currentPolicy()), label);
  }

  /** The graph of `trace`, which takes all its inputs as it goes, may pause, and may give them symbolic sizes. */
  graphOf(trace: PausingTraceable): Coroutine<TracedGraph> {
    return this.tracer.graphOf(trace);
  }

  /**
   * As `compile`, for a host whose own code is slow to run again: the result stays lazy and takes the weights as
   * inputs. It gives nothing if the work makes checks, draws random numbers, or uses device data that is not among its
   * inputs.
   */
  record(trace: Traceable, types: readonly TensorType[]): Recording | undefined {
    return this.tracer.record(trace, types);
  }

  /** Calls `work`, and says what ran each step of the programs that it sent or left pending. */
  explain(work: () => void): StepReport[] {
    const steps: StepReport[][] = [];
    this.observe(work, { timed: false, ran: (plan) => steps.push(plan.describe()) });
    return steps.flat();
  }

  /** As `explain`, with the time that each step takes when launched on its own. */
  timeSteps(work: () => void): TimedStepReport[] {
    const runs: TimedRun[] = [];
    this.observe(work, timingInto(runs));
    return runs.flat().map(({ report }) => report);
  }

  /**
   * As `timeSteps`, with each step's rates against the device's peak. If `work` gives a promise, it covers every program
   * that runs until that settles.
   */
  profile(work: () => Promise<unknown>): Promise<Profile>;
  profile(work: () => unknown): Profile;
  profile(work: () => unknown): Profile | Promise<Profile> {
    const runs: TimedRun[] = [];
    const peak = this.peak();
    const finish = (): Profile => new Profile(this.device.description, peak, runs, this.device.precisions);
    const result = this.observe(work, timingInto(runs));
    return result instanceof Promise ? result.then(finish) : finish();
  }

  /** What the device reaches on a large copy and on large matmuls. It is measured at the first call. */
  peak(): Peak {
    this.measuredPeak ??= measurePeak(this);
    return structuredClone(this.measuredPeak);
  }

  /**
   * Calls `work`, and does all compiling and tuning for the programs that it sent or left pending. If it gives a
   * promise, that goes for every program that runs until the promise settles.
   */
  warmup<Result>(work: () => Result): Result {
    return this.during(work, () => {
      this.context.warmups++;
      return () => this.context.warmups--;
    });
  }

  memory(): MemoryReport {
    return this.device.memory();
  }

  resetPeak(): void {
    this.device.budget.resetPeak();
  }

  /** Sends all pending work, drops the kept transforms of weights, and gives the system what no tensor needs. */
  trim(): void {
    this.synchronize();
    this.context.statuses.fetch();
    this.device.budget.dropCaches();
    this.device.trim();
  }

  /**
   * Calls `work` under a session's own `memoryLimit`. The tensors that it makes are charged to `session` until they are
   * freed, so give the same object every time.
   */
  limited<Result>(session: Pick<Settings, 'memoryLimit'>, work: () => Result): Result {
    const { budget } = this.device;
    const outer = budget.allowance;
    const allowance = this.allowances.get(session) ?? { limit: session.memoryLimit, used: 0 };
    this.allowances.set(session, allowance);
    budget.allowance = budget.bytesIn(allowance.limit) < budget.limit ? allowance : outer;
    try {
      return work();
    } finally {
      budget.allowance = outer;
    }
  }

  /** A frontend calls this before it runs `op` on the host's CPU path. Under `strict` it throws; otherwise it counts. */
  fallback(op: string, reason: string, strict = settings().strict): void {
    if (strict) throw new SinterError('FALLBACK', `${op} would run on the host's CPU, which strict forbids: ${reason}`);
    this.fallbacks.set(op, (this.fallbacks.get(op) ?? 0) + 1);
  }

  stats(): RuntimeStats {
    return {
      programsCompiled: this.context.compiled,
      hotPrograms: this.context.hot,
      programsRun: this.context.runs,
      cacheCopies: this.context.cacheCopies,
      pendingNodes: this.ledger.pendingNodes,
      fallbacks: Object.fromEntries(this.fallbacks),
      memory: this.device.memory(),
    };
  }

  private readonly endTask = (): void => {
    this.taskEnd = undefined;
    this.flush();
  };

  private exceeds({ nodes, bytes }: Caps['soft']): boolean {
    return this.ledger.pendingNodes > nodes || this.ledger.pendingBytes > bytes;
  }

  private holdEagerly(value: Value): void {
    try {
      this.reader.verify(value);
    } catch (error) {
      this.ledger.dropHandle(value);
      throw error;
    }
  }

  private observe<Result>(work: () => Result, observer: Observer): Result {
    const { observers, context } = this;
    const update = (): void => {
      const all = [...observers];
      const ran: Observer['ran'] = (...run) => {
        for (const each of all) each.ran(...run);
      };
      context.observer = all.length > 0 ? { timed: all.some(({ timed }) => timed), ran } : undefined;
    };
    return this.during(work, () => {
      observers.add(observer);
      update();
      return () => {
        observers.delete(observer);
        update();
      };
    });
  }

  /** Calls `work` between two flushes, in a state that `begin` starts and its result ends. A promise is awaited. */
  private during<Result>(work: () => Result, begin: () => () => void): Result {
    this.flush();
    const end = begin();
    const finish = (): void => {
      this.flush();
      end();
    };
    let result: Result | undefined;
    try {
      result = work();
      return result instanceof Promise ? (result.finally(finish) as Result) : result;
    } finally {
      if (!(result instanceof Promise)) finish();
    }
  }
}
