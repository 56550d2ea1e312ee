import type { HostArray } from './dtype.js';
import type { FusedKind } from './op.js';
import type { Program } from './program/format.js';

/** Memory on a device. It may be larger than was asked for. */
export interface DeviceBuffer {
  readonly capacity: number;
}

/** A parameter with the role `scalar` is given as its elements, and every other as a buffer. */
export type Argument = DeviceBuffer | HostArray;

/** What runs one step of a program. */
export interface StepReport {
  /** The step's primitives, such as `conv+bias+relu`. */
  readonly ops: string;
  readonly shapes: string;
  readonly engine: 'cuDNN' | 'cuBLASLt' | 'generated' | 'reference';
  /** The library's name for its plan, and whether it was tuned. */
  readonly detail: string;
}

export interface MemoryReport {
  /** Bytes in buffers that have not been freed. */
  readonly used: number;
  /** Bytes that the device holds: those in use, the arena and the pool's spare blocks. */
  readonly reserved: number;
}

/** A program that is ready to run on one device. */
export interface Executable {
  /** Queues a run. Work on a device happens in the order in which it is queued. */
  run(inputs: readonly Argument[], outputs: readonly DeviceBuffer[]): void;
  /** Runs step by step, and gives the milliseconds that each took. */
  profile(inputs: readonly Argument[], outputs: readonly DeviceBuffer[]): number[];
  /** Does now the compiling and tuning that repeated runs would bring about. It touches no user's data. */
  optimise(): void;
  /** Says that it will not be hot for long, so that it is neither captured nor tuned. */
  keepPlain?(): void;
  describe(): StepReport[];
  dispose(): void;
}

export interface Device {
  readonly kind: 'cpu' | 'cuda';
  /** The hardware and the libraries' versions, for people. */
  readonly description: string;
  /** The fused primitives that it runs whole. The others are decomposed for it. */
  readonly fused: readonly FusedKind[];
  allocate(bytes: number): DeviceBuffer;
  /** Work that is already queued may still use the buffer. */
  free(buffer: DeviceBuffer): void;
  /** `data` may be changed as soon as this returns. */
  upload(buffer: DeviceBuffer, data: Uint8Array): void;
  /** Copies off the JavaScript thread. `data` must not change, nor the buffer be used, until it settles. */
  uploadAsync(buffer: DeviceBuffer, data: Uint8Array): Promise<void>;
  download(buffer: DeviceBuffer, into: Uint8Array): void;
  /** Waits off the JavaScript thread. The buffer may be freed as soon as this returns. */
  downloadAsync(buffer: DeviceBuffer, into: Uint8Array): Promise<void>;
  load(program: Program): Executable;
  /** Blocks until all queued work is done. */
  synchronize(): void;
  /** As `synchronize`, but waits off the JavaScript thread. */
  finished(): Promise<void>;
  memory(): MemoryReport;
}
