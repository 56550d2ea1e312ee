import type { Coroutine } from './coroutine.js';
import type { HostArray } from './dtype.js';
import type { MemoryBudget, MemoryLimit } from './memory-budget.js';
import type { Precision } from './policy.js';
import type { Program } from './program/format.js';
import type { GeneralProgram } from './program/general.js';
import type { Binding } from './symbolic/binding.js';
import type { Target } from './target.js';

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
  /** The dtypes and shapes of its inputs and outputs. */
  readonly shapes: string;
  /** A library, a kernel of Sinter's own, or the reference device. */
  readonly engine: 'cuDNN' | 'cuBLASLt' | 'generated' | 'reference';
  /** The library's name for its plan, and whether it was tuned. */
  readonly detail: string;
  /**
   * On the first step of a program that was meant to serve many sizes: each op that pinned a size, so that another value
   * of it needs another program.
   */
  readonly pins?: readonly string[];
}

/** A device's memory, in bytes. */
export interface MemoryReport {
  /** What this thread's tensors take, with the kept transforms of weights. */
  readonly used: number;
  /** What the process has from the driver: all threads' tensors, intermediates, workspace and spare blocks. */
  readonly reserved: number;
  /** The most that this thread has needed at once: tensors, and a run's intermediates and workspace. */
  readonly peak: number;
  /** What `reserved` may reach. */
  readonly limit: number;
  /** This thread's weights that wait in the host's memory, because programs read only transforms of them. */
  readonly parked: number;
}

/** The settings that belong to a device, not to a program. */
export interface DeviceSettings {
  /** The most memory that Sinter may hold on each GPU: bytes, or a share of the card's. */
  readonly memoryLimit: MemoryLimit;
  /** `at-once` takes all of `memoryLimit` from the driver when a GPU is opened, so that no other process can. */
  readonly allocation: 'first-use' | 'at-once';
  /** Marks each program and step with an NVTX range, for Nsight. */
  readonly nvtx: boolean;
}

/** A program that is ready to run on one device. A general one is given its sizes as `binding`. */
export interface Executable {
  /** Queues a run. Work on a device happens in the order in which it is queued. */
  run(inputs: readonly Argument[], outputs: readonly DeviceBuffer[], binding?: Binding): void;
  /** Runs step by step, and gives the milliseconds that each took. */
  profile(inputs: readonly Argument[], outputs: readonly DeviceBuffer[], binding?: Binding): number[];
  /** Does the compiling and tuning that repeated runs would bring about. It touches no user's data. */
  optimise(): Coroutine<void>;
  describe(): StepReport[];
  dispose(): void;
}

/** Small copies that travel with a download: the first `count` bytes of each buffer, one after another in `into`. */
export interface Riders {
  readonly parts: readonly { readonly buffer: DeviceBuffer; readonly count: number }[];
  readonly into: Uint8Array;
}

/** A device queues this much of a download at once, and the rest as that arrives. */
export const QUEUED_DOWNLOAD_BYTES = 256 << 20;

/** The precision in which a device computes when it is asked for `wanted`. */
export const precisionOn = ({ precisions }: Device, wanted: Precision): Precision =>
  precisions.includes(wanted) ? wanted : 'fp32';

export interface Device {
  readonly kind: 'cpu' | 'cuda';
  /** The hardware and the libraries' versions, for people. */
  readonly description: string;
  /** What its programs are compiled for. It changes if a part of the device turns out not to work. */
  readonly target: Target;
  /** The precisions that it has hardware for. */
  readonly precisions: readonly Precision[];
  /** A buffer `forUpload` is given straight to `uploadAsync`, which then need not wait for the queued work. */
  allocate(bytes: number, forUpload?: boolean): DeviceBuffer;
  /** Work that is already queued may still use the buffer. */
  free(buffer: DeviceBuffer): void;
  /** `data` may be changed as soon as this returns. */
  upload(buffer: DeviceBuffer, data: Uint8Array): void;
  /** Copies off the JavaScript thread. `data` must not change, nor the buffer be used, until it settles. */
  uploadAsync(buffer: DeviceBuffer, data: Uint8Array): Promise<void>;
  /** Fills `into` with the bytes from `offset` on. */
  download(buffer: DeviceBuffer, into: Uint8Array, offset?: number): void;
  /** Waits off the JavaScript thread. Up to `QUEUED_DOWNLOAD_BYTES`, the buffer may be freed or changed as soon as this returns. */
  downloadAsync(buffer: DeviceBuffer, into: Uint8Array, riders?: Riders): Promise<void>;
  /** Queues a copy of the first `bytes` of one buffer to another. */
  copy(to: DeviceBuffer, from: DeviceBuffer, bytes: number): void;
  /** The part of a buffer from `offset` on, as a run's output. It is not freed. */
  tailOf(buffer: DeviceBuffer, offset: number): DeviceBuffer;
  load(program: Program): Coroutine<Executable>;
  /** `example` has the sizes of its first run, for which it must be ready. */
  loadGeneral(program: GeneralProgram, example: Binding): Coroutine<Executable>;
  /** Blocks until all queued work is done. */
  synchronize(): void;
  /** As `synchronize`, but waits off the JavaScript thread. */
  finished(): Promise<void>;
  readonly budget: MemoryBudget;
  memory(): MemoryReport;
  /** Gives the system back what no buffer uses. */
  trim(): void;
  /** If it throws, nothing has changed. `cudnn` says that programs may ask for cuDNN from now on. */
  configure(settings: DeviceSettings & { readonly cudnn: boolean }): void;
}
