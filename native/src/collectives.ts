// Copies between GPUs, and NCCL (native/cuda/collective_bindings.cc).

import type { GpuHandle, Handle } from './cuda-handles.js';

export type CommunicatorHandle = Handle<'communicator'>;

export interface CommunicatorDescription {
  /** What `newCommunicatorId` gave on one of the ranks. */
  readonly id: Uint8Array;
  readonly rank: number;
  readonly size: number;
  /** A collective that makes no progress for this long aborts the communicator. */
  readonly timeoutMs: number;
  /** So does a first element other than 0, which any thread may store. It is set when the communicator fails. */
  readonly alarm: Int32Array;
}

export interface CommunicatorFailure {
  /** How many collectives had finished. The results of later ones are not to be used. */
  readonly finished: number;
  readonly reason: string;
}

export interface CollectiveBindings {
  /** Queues a copy after the work of both GPUs so far, and before their later work. They may be the same. */
  copy(gpu: GpuHandle, address: number, source: GpuHandle, sourceAddress: number, bytes: number): void;

  /** Gives the library's version, as 22809 for 2.28.9. It is opened once for the process. */
  openNccl(path: string): number;
  newCommunicatorId(): Uint8Array;
  /** Blocks until every rank has called it. */
  openCommunicator(gpu: GpuHandle, description: CommunicatorDescription): CommunicatorHandle;
  /** Queues a sum over the ranks. `type` is an `ncclDataType_t`. */
  allReduce(communicator: CommunicatorHandle, from: number, to: number, count: number, type: number): void;
  broadcast(communicator: CommunicatorHandle, from: number, to: number, bytes: number, root: number): void;
  /** `to` takes `bytes` from each rank. */
  allGather(communicator: CommunicatorHandle, from: number, to: number, bytes: number): void;
  communicatorFailure(communicator: CommunicatorHandle): CommunicatorFailure | undefined;
  /** Ends its collectives, finished or not, and frees it. `communicatorFailure` still answers. */
  abortCommunicator(communicator: CommunicatorHandle): void;
}
