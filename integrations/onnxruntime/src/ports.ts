// Checks what a run is given for a model's inputs and outputs. A decoder has scores of both, at every token.

import { invalid } from '@sinter/core';
import type { OrtModel } from '@sinter/native';
import type { Runtime } from '@sinter/runtime';
import type { OnnxValue, SessionHandler } from 'onnxruntime-node';
import { typeNameOf } from './element-types.js';
import { releaseAll } from './executor.js';
import { type GpuBuffer, gpuBufferOf, holdAs } from './gpu-tensors.js';
import { describeTensor } from './host-tensors.js';
import { type Want, Wants } from './selection.js';
import type { Feed } from './shortcut.js';

/** One output that a run asks for. */
export interface Fetch {
  readonly name: string;
  /** Its place among the model's outputs. */
  readonly position: number;
  /** The preallocated tensor to fill, if there is one. */
  readonly target: OnnxValue | null;
  /** The target's buffer, if it is on the device. */
  readonly buffer?: GpuBuffer;
}

/** All that a run asks for. */
export class Request {
  readonly wants: Wants;
  /** It has a key for each fetch. Copying it is much faster than adding the keys one by one. */
  readonly blank: Readonly<Record<string, undefined>>;

  constructor(
    readonly fetches: readonly Fetch[],
    outputs: number,
    deferred: ReadonlySet<number> = new Set(),
  ) {
    const each = new Array<Want>(outputs).fill('none');
    for (const { position, target } of fetches) each[position] = !target && deferred.has(position) ? 'shape' : 'all';
    this.wants = new Wants(each);
    this.blank = Object.fromEntries(fetches.map(({ name }) => [name, undefined]));
  }
}

export class Ports {
  private readonly inputs: readonly { readonly name: string; readonly label: string; readonly type?: string }[];
  /** For each output, the fetch of it into a new tensor. */
  readonly plain: readonly Fetch[];
  /** The usual request, and how many outputs were deferred when it was made. */
  private whole: { readonly request: Request; readonly deferred: number } | undefined;

  /** `deferred` has the positions of the outputs that are computed when they are read. It only ever shrinks. */
  constructor(
    private readonly runtime: Runtime,
    { inputs, outputs }: OrtModel,
    private readonly deferred: ReadonlySet<number>,
  ) {
    this.inputs = inputs.map(({ name, type }) => ({
      name,
      label: `input '${name}'`,
      type: type === undefined ? undefined : typeNameOf(type),
    }));
    this.plain = outputs.map(({ name }, position) => ({ name, position, target: null }));
  }

  /** That of a run which fetches every output into a new tensor. */
  get usual(): Request {
    const { plain, deferred } = this;
    if (this.whole?.deferred !== deferred.size)
      this.whole = { request: new Request(plain, plain.length, deferred), deferred: deferred.size };
    return this.whole.request;
  }

  requestOf(given: SessionHandler.FetchesType): Request {
    const { plain, deferred } = this;
    if (plain.every(({ name }) => given[name] === null)) return this.usual;
    const fetches = plain
      .filter(({ name }) => Object.hasOwn(given, name))
      .map((fetch) => this.into(fetch, given[fetch.name]));
    return new Request(fetches, plain.length, deferred);
  }

  /** In the model's order, with gaps for those that are not `wanted`. Each that is on the device gets a hold, which the caller releases. */
  feedsOf(given: SessionHandler.FeedsType, wanted: Iterable<number> = this.inputs.keys()): Feed[] {
    const feeds: Feed[] = [];
    try {
      for (const input of wanted) {
        const { name, label, type } = this.inputs[input];
        const value = given[name];
        const buffer = this.bufferOf(label, value);
        const onHost = buffer ? undefined : describeTensor(label, value);
        if (type !== undefined && type !== value.type) invalid('run', `${label} must be ${type}, not ${value.type}`);
        feeds[input] = onHost ?? holdAs(buffer as GpuBuffer, value);
      }
      return feeds;
    } catch (error) {
      releaseAll(this.runtime, feeds);
      throw error;
    }
  }

  private into(fetch: Fetch, target: OnnxValue | null): Fetch {
    if (!target) return fetch;
    const label = `the preallocated output '${fetch.name}'`;
    const buffer = this.bufferOf(label, target);
    if (!buffer) describeTensor(label, target);
    return { ...fetch, target, buffer };
  }

  private bufferOf(label: string, tensor: OnnxValue): GpuBuffer | undefined {
    const buffer = gpuBufferOf('run', label, tensor);
    if (buffer && buffer.runtime !== this.runtime) {
      invalid('run', `${label} is on another device than the session: ${buffer.runtime.device.description}`);
    }
    return buffer;
  }
}
