import { invalid, SinterError } from '@sinter/core';
import { type OrtFeed, type OrtModel, type OrtRunOptions, OrtSession, type OrtValueInfo } from '@sinter/native';
import type { Runtime, Settings } from '@sinter/runtime';
import type { InferenceSession, OnnxValue, SessionHandler, Tensor } from 'onnxruntime-node';
import { dtypeOf, elementsOf, typeNameOf } from './element-types.js';
import { Gate } from './gate.js';
import type { Explanation, Handler, OnnxRuntime } from './handler.js';
import { describeTensor, OutputReader } from './host-tensors.js';
import { labelOf } from './lower/rules.js';
import { runOptionsOf, sessionOptionsOf, severityOf } from './options.js';
import type { NodeReport } from './placement.js';
import { Provider } from './provider.js';

/** A run holds its inputs and outputs on the device, so further runs of a session wait on the host. */
const MOST_RUNS = 8;

/** The stock binding frees a session that is collected without `release`, and so do we. */
const forgotten = new FinalizationRegistry<() => void>((free) => free());

function metadataOf({ name, type, shape = [] }: OrtValueInfo): InferenceSession.ValueMetadata {
  if (type === undefined) return { name, isTensor: false };
  return { name, isTensor: true, type: typeNameOf(type) as Tensor.Type, shape };
}

/** Loads a model into the ONNX Runtime that `ort` has loaded, with Sinter as its first provider. */
export async function createDeviceHandler(
  ort: OnnxRuntime,
  source: string | Uint8Array,
  options: InferenceSession.SessionOptions,
  runtime: Runtime,
  { precision, strict }: Settings,
): Promise<Handler> {
  if (source.length === 0) invalid('create', 'the model is empty');
  const severity = severityOf(ort.env.logLevel);
  const sessionOptions = sessionOptionsOf(options, severity);
  const provider = new Provider(runtime, precision);
  const session = new OrtSession(provider, severity);
  const free = (): void => {
    session.release();
    provider.dispose();
  };
  try {
    const model = await session.load(source, sessionOptions);
    const nodes = provider.placement.report(model);
    for (const node of nodes) {
      if (node.reason) runtime.fallback(strict ? labelOf(node) : node.op, node.reason, strict);
    }
    const reader = new OutputReader(ort.Tensor, provider.tensors);
    return new DeviceHandler({ session, provider, model, nodes, reader, free });
  } catch (error) {
    free();
    throw provider.failure ?? error;
  }
}

interface Loaded {
  readonly session: OrtSession;
  readonly provider: Provider;
  readonly model: OrtModel;
  readonly nodes: readonly NodeReport[];
  readonly reader: OutputReader;
  readonly free: () => void;
}

class DeviceHandler implements Handler {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  private readonly gate = new Gate(MOST_RUNS);
  private released: Promise<void> | undefined;

  constructor(private readonly loaded: Loaded) {
    const { inputs, outputs } = loaded.model;
    this.inputNames = inputs.map(({ name }) => name);
    this.outputNames = outputs.map(({ name }) => name);
    this.inputMetadata = inputs.map(metadataOf);
    this.outputMetadata = outputs.map(metadataOf);
    forgotten.register(this, loaded.free, this);
  }

  async run(
    feeds: SessionHandler.FeedsType,
    fetches: SessionHandler.FetchesType,
    options: InferenceSession.RunOptions,
  ): Promise<SessionHandler.ReturnType> {
    this.checkAlive();
    const runOptions = runOptionsOf(options);
    const given = this.inputNames.map((name) => feeds[name]);
    return this.gate.run(() => this.execute(given, Object.entries(fetches), runOptions));
  }

  async warmup(feeds: SessionHandler.FeedsType): Promise<void> {
    this.loaded.provider.warmups++;
    try {
      await this.run(feeds, Object.fromEntries(this.outputNames.map((name) => [name, null])), {});
    } finally {
      this.loaded.provider.warmups--;
    }
  }

  explain(): Explanation {
    const { provider, nodes } = this.loaded;
    const { runtime, precision } = provider;
    return { device: runtime.device.description, precision, nodes, steps: provider.steps() };
  }

  /** Runs that were begun before this still give their results. */
  dispose(): Promise<void> {
    forgotten.unregister(this);
    this.released ??= this.gate.drained().then(this.loaded.free);
    return this.released;
  }

  /** As in the stock binding, profiling begins when the session is created with `enableProfiling`. */
  startProfiling(): void {}

  endProfiling(): void {
    this.checkAlive();
    this.loaded.session.endProfiling();
  }

  private checkAlive(): void {
    if (this.released) throw new SinterError('DISPOSED', 'the session has been released');
  }

  /**
   * What only Sinter reads or writes enters and leaves ONNX Runtime as tokens. So a model that is wholly ours costs one
   * call back into JavaScript, and no copy beyond the upload and the download.
   */
  private async execute(
    given: readonly OnnxValue[],
    targets: readonly [string, OnnxValue | null][],
    options: OrtRunOptions,
  ): Promise<SessionHandler.ReturnType> {
    const { session, provider, model, reader } = this.loaded;
    for (const [name, target] of targets) if (target) describeTensor(`the preallocated output '${name}'`, target);
    const fetches = targets.map(([name]) => ({ name, onDevice: provider.placement.endsOnDevice(name) }));
    const feeds: OrtFeed[] = [];
    try {
      for (const [i, input] of model.inputs.entries()) feeds.push(this.feedOf(input, given[i]));
      const results = await session.run(feeds, fetches, options, (outputs) =>
        Promise.allSettled(targets.map(([name, target], i) => reader.read(name, outputs[i], target))),
      );
      const tensors = results.map((result) => {
        if (result.status === 'rejected') throw result.reason;
        return result.value;
      });
      return Object.fromEntries(targets.map(([name], i) => [name, tensors[i]]));
    } finally {
      for (const { tensor } of feeds) if (tensor.token) provider.move(tensor.token, 0);
    }
  }

  private feedOf({ name, type }: OrtValueInfo, value: OnnxValue): OrtFeed {
    const tensor = describeTensor(`input '${name}'`, value);
    if (type !== undefined && type !== tensor.type) {
      invalid('run', `input '${name}' must be ${typeNameOf(type)}, not ${value.type}`);
    }
    const { placement, tensors } = this.loaded.provider;
    const dtype = dtypeOf(type);
    if (!dtype || !tensor.data || !placement.feedsDevice(name)) return { name, tensor };
    const token = tensors.upload(elementsOf(tensor.data, dtype), tensor.shape, dtype);
    return { name, tensor: { type: tensor.type, shape: tensor.shape, token } };
  }
}
