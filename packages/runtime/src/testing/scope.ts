import {
  type Device,
  type DType,
  decode,
  encode,
  type GeneralProgram,
  type Program,
  type Scalar,
  type Shape,
  SinterError,
  sizeOf,
  type Value,
} from '@sinter/core';
import { ReferenceDevice } from '@sinter/cpu';
import { expect, onTestFinished } from 'vitest';
import { type Caps, Runtime } from '../runtime.js';
import { configure, findRuntime } from '../runtimes.js';
import { type Settings, settings } from '../settings.js';

/** A frontend in miniature. When its test ends it releases what it still holds, and checks that nothing has leaked. */
export class Scope {
  private readonly held: Value[] = [];
  private readonly usedAtStart: number;

  constructor(readonly runtime: Runtime) {
    this.usedAtStart = runtime.device.memory().used;
    onTestFinished(() => {
      this.releaseAll();
      expect(runtime.stats().pendingNodes, 'pending nodes').toBe(0);
      // This frees the flags of checks that no read has asked about.
      runtime.synchronize();
      expect(this.used, 'leaked bytes').toBe(0);
    });
  }

  get used(): number {
    return this.runtime.device.memory().used - this.usedAtStart;
  }

  get compiled(): number {
    return this.runtime.stats().programsCompiled;
  }

  get runs(): number {
    return this.runtime.stats().programsRun;
  }

  /** Takes over a value that is already held. */
  own(value: Value): Value {
    this.held.push(value);
    return value;
  }

  tensor(numbers: ArrayLike<Scalar>, shape: Shape = [numbers.length], dtype: DType = 'float32'): Value {
    return this.own(this.runtime.fromHost(encode(numbers, dtype), shape, dtype));
  }

  filled(shape: Shape, fill: number, dtype: DType = 'float32'): Value {
    return this.tensor(new Float64Array(sizeOf(shape)).fill(fill), shape, dtype);
  }

  hold(value: Value): Value {
    return this.own(this.runtime.hold(value));
  }

  release(...values: Value[]): void {
    for (const value of values) {
      this.held.splice(this.held.lastIndexOf(value), 1);
      this.runtime.release(value);
    }
  }

  releaseAll(): void {
    for (const value of this.held.splice(0)) this.runtime.release(value);
  }

  /** What assigning to a variable does. */
  rebind(old: Value, next: Value): Value {
    this.hold(next);
    this.release(old);
    return next;
  }

  read(value: Value): Scalar[] {
    this.hold(value);
    try {
      return [...decode(this.runtime.read(value), value.dtype)];
    } finally {
      this.release(value);
    }
  }
}

/** Changes settings until the test ends. */
export function configureForTest(changes: Partial<Settings>): void {
  const before = settings();
  configure(changes);
  onTestFinished(() => void configure(before));
}

/** A scope on the shared runtime of the device that `SINTER_DEVICE` names. */
export const sharedScope = (): Scope => new Scope(findRuntime() as Runtime);

/** As `sharedScope`, with a runtime of its own: an empty program cache, and counts that start at 0. */
export const freshScope = (caps?: Caps): Scope => new Scope(new Runtime((findRuntime() as Runtime).device, caps));

type Fault = 'allocate' | 'upload' | 'download' | 'load' | 'run';

/** A reference device that counts what it is asked to do, and fails on request. */
export class WatchedDevice extends ReferenceDevice implements Device {
  failing: Fault | undefined;
  readonly programs: (Program | GeneralProgram)[] = [];
  readonly counts = { runs: 0, optimised: 0, disposed: 0, downloads: 0 };

  override allocate(bytes: number) {
    this.maybeFail('allocate');
    return super.allocate(bytes);
  }

  override upload(...args: Parameters<Device['upload']>): void {
    this.maybeFail('upload');
    super.upload(...args);
  }

  override download(...args: Parameters<Device['download']>): void {
    this.maybeFail('download');
    this.counts.downloads++;
    super.download(...args);
  }

  override *load(program: Program) {
    this.maybeFail('load');
    this.programs.push(program);
    return this.watched(yield* super.load(program));
  }

  override *loadGeneral(program: GeneralProgram) {
    this.maybeFail('load');
    this.programs.push(program);
    return this.watched(yield* super.loadGeneral(program));
  }

  private watched(inner: Executable): Executable {
    return {
      run: (...given) => {
        this.maybeFail('run');
        this.counts.runs++;
        inner.run(...given);
      },
      profile: (...given) => inner.profile(...given),
      describe: () => inner.describe(),
      optimise: () => {
        this.counts.optimised++;
        return inner.optimise();
      },
      dispose: () => {
        this.counts.disposed++;
        inner.dispose();
      },
    };
  }

  private maybeFail(fault: Fault): void {
    if (this.failing === fault) throw new SinterError('DEVICE', `${fault} failed`);
  }
}

export function watchedScope(): [Scope, WatchedDevice] {
  const device = new WatchedDevice();
  return [new Scope(new Runtime(device)), device];
}

export const endOfTask = (): Promise<void> => new Promise((resolve) => setImmediate(resolve));

export const withCode = (code: string) => expect.objectContaining({ name: 'SinterError', code });

export function expectNear(actual: readonly Scalar[], expected: readonly number[], digits = 5): void {
  expect(actual).toEqual(expected.map((x) => expect.closeTo(x, digits)));
}
