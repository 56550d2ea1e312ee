import { type DType, narrow, type StepReport, Value } from '@sinter/core';
import type { OrtFeed, OrtModel, OrtRunOptions, OrtSession, OrtTensor } from '@sinter/native';
import { MIN_ASYNC_BYTES, type Runtime } from '@sinter/runtime';
import { DecoderSteps } from './decoder-steps.js';
import { dtypeOf, elementsOf, typeCodeOf } from './element-types.js';
import { after, type Eventually } from './eventually.js';
import { checkAttached } from './host-tensors.js';
import type { Partition } from './programs/partition.js';
import type { Provider } from './provider.js';
import type { Selection, ShapeOnly, Wants } from './selection.js';
import type { Feed, Shortcut } from './shortcut.js';

/** A held value, a tensor that the CPU provider made, or only a shape. */
export type Output = Value | OrtTensor | ShapeOnly;

/** One for each of the model's outputs, or none where it was not wanted. */
export type Outputs = readonly (Output | undefined)[];

export interface Outcome {
  readonly outputs: Outputs;
  /** How a direct run was made. The inputs are held only during the call that is given this. */
  readonly direct?: { readonly selection: Selection; readonly inputs: readonly Value[] };
}

export function releaseAll(runtime: Runtime, values: readonly unknown[]): void {
  for (const value of values) if (value instanceof Value) runtime.release(value);
}

/** Runs a session's model: directly if it can, and otherwise through ONNX Runtime. */
export class Executor {
  private readonly runtime: Runtime;
  /** What the latest run used, if it was direct. */
  private latest: Partition | undefined;

  constructor(
    private readonly session: OrtSession,
    private readonly provider: Provider,
    private readonly model: OrtModel,
    private readonly shortcut: Shortcut | undefined,
  ) {
    this.runtime = provider.runtime;
  }

  /** `feeds` are in the model's order, and stay held until this settles. `take` becomes the owner of the outputs. */
  async run<Result>(
    feeds: readonly Feed[],
    wants: Wants,
    options: OrtRunOptions,
    take: (outcome: Outcome) => Eventually<Result>,
  ): Promise<Result> {
    const selection = this.shortcut?.selectionFor(feeds, wants);
    const placed = [...feeds];
    try {
      for (const i of selection?.reads ?? this.readOnDevice()) {
        const feed = feeds[i];
        const value = feed instanceof Value ? feed : this.uploaded(i, feed);
        placed[i] = value instanceof Promise ? await value : value;
      }
      if (!selection) return take({ outputs: await this.throughOrt(placed, wants, options) });
      const inputs = placed as Value[];
      const queued = this.direct(selection, inputs);
      const outputs = queued instanceof Promise ? await queued : queued;
      return take({ outputs: this.trimmed(outputs, selection.wants, wants), direct: { selection, inputs } });
    } finally {
      for (let i = 0; i < placed.length; i++) if (placed[i] !== feeds[i]) this.runtime.release(placed[i] as Value);
    }
  }

  /** Queues a direct run and gives its outputs, unless anything would have to be awaited. */
  runIfReady(inputs: readonly Value[], wants: Wants): Outputs | undefined {
    const selection = this.shortcut?.selectionFor(inputs, wants);
    if (!selection?.partition || selection.wants.key !== wants.key) return undefined;
    const results = this.provider.queueIfReady(selection.partition, selection.operandsOf(inputs));
    this.latest = selection.partition;
    return results && selection.outputsOf(this.runtime, inputs, results);
  }

  /** The name of one of the caches of the decoder that ran last, if one did. */
  get latestCacheName(): string | undefined {
    return this.latest?.cacheName;
  }

  /** As `DecoderSteps.open`. */
  openSteps(inputs: readonly Value[], wants: Wants): ReturnType<typeof DecoderSteps.open> {
    const { provider, shortcut } = this;
    const opened = shortcut && provider.limited(() => DecoderSteps.open(provider, shortcut, inputs, wants));
    if (opened) this.latest = opened.steps.selection.partition;
    return opened;
  }

  /** Queues a selection of a route. It is a promise only if something has to be compiled or downloaded first. */
  private direct(selection: Selection, inputs: readonly Value[]): Eventually<Outputs> {
    const { partition } = selection;
    const finish = (results: readonly Value[]): Outputs => selection.outputsOf(this.runtime, inputs, results);
    if (!partition) return finish([]);
    this.latest = partition;
    return after(this.provider.queue(partition, selection.operandsOf(inputs)), finish);
  }

  /** As `direct`, but it blocks to compile, and is not the latest run for `steps`. */
  directNow(selection: Selection, inputs: readonly Value[]): Outputs {
    const { partition } = selection;
    const operands = selection.operandsOf(inputs);
    return selection.outputsOf(this.runtime, inputs, partition ? this.provider.queueNow(partition, operands) : []);
  }

  steps(): StepReport[] {
    return this.latest?.explain() ?? this.provider.steps();
  }

  /** Cuts the outputs that were computed for `given` down to those of `wants`. */
  private trimmed(outputs: Outputs, given: Wants | undefined, wants: Wants): Outputs {
    if (given?.key === wants.key) return outputs;
    return outputs.map((output, i) => {
      const want = wants.each[i];
      if (!(output instanceof Value) || (want !== 'none' && want !== 'last')) return output;
      try {
        return want === 'none' ? undefined : this.runtime.hold(narrow(output, 1, output.shape[1] - 1, 1));
      } finally {
        this.runtime.release(output);
      }
    });
  }

  /** The positions of the inputs that only Sinter reads. */
  private readOnDevice(): number[] {
    const { placement } = this.provider;
    return this.model.inputs.flatMap(({ name, type }, i) => (dtypeOf(type) && placement.feedsDevice(name) ? i : []));
  }

  private uploaded(input: number, tensor: OrtTensor<ArrayBufferView>): Eventually<Value> {
    const dtype = dtypeOf(tensor.type) as DType;
    checkAttached({ name: this.model.inputs[input].name, tensor });
    const data = elementsOf(tensor.data as ArrayBufferView, dtype);
    const upload = data.byteLength < MIN_ASYNC_BYTES ? 'fromHost' : 'fromHostAsync';
    return this.provider.limited(() => this.runtime[upload](data, tensor.shape, dtype));
  }

  /**
   * What only Sinter reads or writes enters and leaves ONNX Runtime as tokens. So a partition costs one call back into
   * JavaScript, and no copy beyond the upload and the download.
   */
  private async throughOrt(placed: readonly Feed[], wants: Wants, options: OrtRunOptions): Promise<Outputs> {
    const { model, provider, runtime } = this;
    const { tensors, placement } = provider;
    this.latest = undefined;
    const feeds = placed.map((feed, i): OrtFeed => {
      const { name } = model.inputs[i];
      if (!(feed instanceof Value)) return { name, tensor: feed };
      return {
        name,
        tensor: { type: typeCodeOf(feed.dtype), shape: feed.shape, token: tensors.add(runtime.hold(feed)) },
      };
    });
    const wanted = [...model.outputs.keys()].filter((i) => wants.each[i] !== 'none');
    const fetches = wanted
      .map((i) => model.outputs[i])
      .map(({ name }) => ({ name, onDevice: placement.endsOnDevice(name) }));
    try {
      for (const feed of feeds) checkAttached(feed);
      return await this.session.run(feeds, fetches, options, (results) => {
        const outputs = new Array<Output | undefined>(model.outputs.length).fill(undefined);
        for (const [i, result] of results.entries())
          outputs[wanted[i]] = result.token === undefined ? result : tensors.hold(result);
        return this.trimmed(outputs, undefined, wants);
      });
    } finally {
      for (const { tensor } of feeds) if (tensor.token) provider.move(tensor.token, 0);
    }
  }
}
