// The tensors of a decoder's caches after one step. Most are only fed to the next step, and are then disposed of, so they
// share one hold. A tensor gets a value of its own when anything else is done with it.

import type { TensorType } from '@sinter/core';
import { finaliseSoon, type Runtime, release } from '@sinter/runtime';
import type { OnnxValue, Tensor } from 'onnxruntime-node';
import type { DecoderSteps } from './decoder-steps.js';
import { DeferredBuffer, GpuBuffer, tensorOver } from './gpu-tensors.js';
import type { Caches } from './programs/step-loop.js';

class Member extends DeferredBuffer {
  private own: GpuBuffer | undefined;
  isShared = true;

  constructor(
    readonly group: CacheTensors,
    private readonly index: number,
  ) {
    super();
  }

  resolve(): GpuBuffer {
    const { runtime, caches } = this.group;
    if (!this.own) {
      const value = this.isShared ? caches.loop.valueOf(caches, this.index) : caches.anchor;
      this.own = new GpuBuffer(runtime, value);
      this.own.released = !this.isShared;
      if (this.isShared) finaliseSoon(this, this.own);
      this.leave();
    }
    return this.own;
  }

  dispose(): void {
    if (this.own) release(this.own);
    this.leave();
  }

  private leave(): void {
    if (this.isShared) this.group.leave();
    this.isShared = false;
  }
}

export class CacheTensors {
  /** In the order of the steps' pairs. */
  readonly tensors: Tensor[] = [];
  private readonly hold: GpuBuffer;
  private members: number;

  /** It takes over the hold on the caches. */
  constructor(
    TensorClass: typeof Tensor,
    readonly runtime: Runtime,
    readonly steps: DecoderSteps,
    readonly caches: Caches,
  ) {
    const { loop, version, anchor } = caches;
    this.members = loop.caches.length;
    this.hold = new GpuBuffer(runtime, anchor);
    finaliseSoon(this, this.hold);
    for (let i = 0; i < this.members; i++) {
      const type: TensorType = loop.typeOf(loop.caches[i].input, version);
      this.tensors.push(tensorOver(TensorClass, new Member(this, i), type));
    }
  }

  /** The group that a tensor is of, if any. */
  static of(tensor: OnnxValue | undefined): CacheTensors | undefined {
    const buffer: unknown = tensor?.location === 'gpu-buffer' && tensor.gpuBuffer;
    return buffer instanceof Member ? buffer.group : undefined;
  }

  /** Whether `feeds` has each of the tensors, untouched, under the name of its cache's input. */
  areAllIn(feeds: Readonly<Record<string, OnnxValue>>, names: readonly string[]): boolean {
    const { tensors, steps, caches } = this;
    if (this.members < tensors.length) return false;
    for (let i = 0; i < tensors.length; i++) {
      if (feeds[names[steps.pairs[i].input]] !== tensors[i] || !caches.loop.hasType(i, caches.version, tensors[i]))
        return false;
    }
    return true;
  }

  leave(): void {
    if (--this.members === 0) release(this.hold);
  }
}
