import { invalid, precisionOn, SinterError, withPrintableMessage } from '@sinter/core';
import {
  type OrtFeed,
  type OrtModel,
  type OrtRunOptions,
  OrtSession,
  type OrtTensor,
  type OrtValueInfo,
} from '@sinter/native';
import type { Profile, Runtime, Settings } from '@sinter/runtime';
import { collectingWhenFull } from '@sinter/runtime';
import type { InferenceSession, OnnxValue, SessionHandler, Tensor } from 'onnxruntime-node';
import { dtypeOf, elementsOf, typeCodeOf, typeNameOf } from './element-types.js';
import { Gate } from './gate.js';
import { type GpuBuffer, gpuBufferOf, holdAs } from './gpu-tensors.js';
import type { Explanation, Handler, OnnxRuntime } from './handler.js';
import { checkAttached, describeTensor } from './host-tensors.js';
import { labelOf } from './lower/rules.js';
import {
  checkEngines,
  checkKeptNodes,
  type OutputLocations,
  runOptionsOf,
  sessionOptionsOf,
  severityOf,
} from './options.js';
import { type Fetch, OutputReader } from './outputs.js';
import type { NodeReport } from './placement.js';
import type { Target } from './programs/lowering.js';
import { Provider } from './provider.js';
import { Shortcut } from './shortcut.js';
import { hooksAwaiting } from './waiting-hooks.js';

/** A run holds its inputs and outputs on the device, so further runs of a session wait on the host. */
const MOST_RUNS = 8;

/** The stock binding frees a session that is collected without `release`, and so do we. */
const forgotten = new FinalizationRegistry<() => void>((free) => free());

function metadataOf({ name, type, shape = [] }: OrtValueInfo): InferenceSession.ValueMetadata {
  if (type === undefined) return { name, isTensor: false };
  return { name, isTensor: true, type: typeNameOf(type) as Tensor.Type, shape: [...shape] };
}

interface Choices {
  readonly settings: Settings;
  readonly engines: Target['engines'];
  readonly kept: ReadonlyMap<string | RegExp, Target['keepsFloat32']>;
  readonly locations: OutputLocations;
}

/** Loads a model into the ONNX Runtime that `ort` has loaded, with Sinter as its first provider. */
export async function createDeviceHandler(
  ort: OnnxRuntime,
  source: string | Uint8Array,
  options: InferenceSession.SessionOptions,
  opening: Promise<Runtime>,
  { settings, engines, kept, locations }: Choices,
): Promise<Handler> {
  const keepsFloat32 = (name: string): boolean => [...kept.values()].some((matches) => matches(name));
  const coming = opening.then((runtime) => new Provider({ runtime, settings, engines, keepsFloat32 }));
  // Its failure is thrown below, or else the caller's own is.
  coming.catch(() => {});
  if (source.length === 0) invalid('create', 'the model is empty');
  const severity = severityOf(ort.env.logLevel);
  const sessionOptions = sessionOptionsOf(options, severity);
  const { strict } = settings;
  const session = new OrtSession(hooksAwaiting(coming), severity);
  const [loading] = await Promise.allSettled([session.load(source, sessionOptions), coming]);
  const provider = await coming.catch((error) => {
    session.release();
    throw error;
  });
  const free = (): void => {
    session.release();
    provider.dispose();
  };
  try {
    if (loading.status === 'rejected') throw loading.reason;
    const model = loading.value;
    const nodes = provider.placement.report(model);
    for (const node of nodes) {
      if (node.reason) provider.runtime.fallback(strict ? labelOf(node) : node.op, node.reason, strict);
    }
    checkEngines(engines, nodes);
    checkKeptNodes(kept, nodes);
    const reader = new OutputReader(ort.Tensor, provider, locations.among(model.outputs.map(({ name }) => name)));
    // A profile is of ONNX Runtime's own runs.
    const isAllOurs = nodes.every((node) => node.provider === 'sinter' && node.op !== 'If');
    const shortcut =
      isAllOurs && sessionOptions.profilePrefix === undefined ? Shortcut.for(provider, model) : undefined;
    provider.anticipate();
    return new DeviceHandler({ session, provider, model, nodes, reader, shortcut, free });
  } catch (error) {
    free();
    throw withPrintableMessage(provider.placement.explainFailure(error));
  }
}

interface Loaded {
  readonly session: OrtSession;
  readonly provider: Provider;
  readonly model: OrtModel;
  readonly nodes: readonly NodeReport[];
  readonly reader: OutputReader;
  readonly shortcut: Shortcut | undefined;
  readonly free: () => void;
}

class DeviceHandler implements Handler {
  readonly runtime: Runtime;
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  private readonly gate = new Gate(MOST_RUNS);
  private released: Promise<void> | undefined;

  constructor(private readonly loaded: Loaded) {
    const { inputs, outputs } = loaded.model;
    this.runtime = loaded.provider.runtime;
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
    const wanted = Object.entries(fetches).map(([name, target]) => this.fetchOf(name, target));
    const given: OrtFeed[] = [];
    try {
      // Feeds on the device are held at once, so that the user may dispose of them while the run waits.
      for (const input of this.loaded.model.inputs) given.push(this.feedOf(input, feeds[input.name]));
      const execute = () => this.execute(given, wanted, runOptions);
      return await this.gate.run(() => this.loaded.provider.limited(() => collectingWhenFull(this.runtime, execute)));
    } catch (error) {
      throw withPrintableMessage(error);
    } finally {
      for (const { tensor } of given) if (tensor.token) this.loaded.provider.move(tensor.token, 0);
    }
  }

  async warmup(feeds: SessionHandler.FeedsType): Promise<void> {
    this.loaded.provider.warmups++;
    try {
      await this.runAndDiscard(feeds);
    } finally {
      this.loaded.provider.warmups--;
    }
  }

  profile(feeds: SessionHandler.FeedsType): Promise<Profile> {
    return this.runtime.profile(() => this.runAndDiscard(feeds));
  }

  explain(): Explanation {
    const { provider, nodes } = this.loaded;
    const { runtime, settings } = provider.target;
    return {
      device: runtime.device.description,
      precision: precisionOn(runtime.device, settings.precision),
      nodes: structuredClone(nodes),
      steps: provider.steps(),
    };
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

  private async runAndDiscard(feeds: SessionHandler.FeedsType): Promise<void> {
    const outputs = await this.run(feeds, Object.fromEntries(this.outputNames.map((name) => [name, null])), {});
    for (const output of Object.values(outputs)) output.dispose();
  }

  private checkAlive(): void {
    if (this.released) throw new SinterError('DISPOSED', 'the session has been released');
  }

  /**
   * What only Sinter reads or writes enters and leaves ONNX Runtime as tokens. So a model that is wholly ours costs one
   * call back into JavaScript, and no copy beyond the upload and the download.
   */
  private async execute(
    given: readonly OrtFeed[],
    wanted: readonly Fetch[],
    options: OrtRunOptions,
  ): Promise<SessionHandler.ReturnType> {
    const { session, provider, reader, shortcut } = this.loaded;
    const feeds: OrtFeed[] = [];
    try {
      for (const feed of given) feeds.push(feed.tensor.data ? await this.placed(feed) : feed);
      const read = (outputs: readonly OrtTensor[]) => provider.limited(() => reader.readAll(wanted, outputs));
      const names = wanted.map(({ name }) => name);
      if (shortcut?.takes(feeds)) return await shortcut.run(feeds, names, read);
      const fetches = names.map((name) => ({ name, onDevice: provider.placement.endsOnDevice(name) }));
      for (const feed of feeds) checkAttached(feed);
      return await session.run(feeds, fetches, options, read);
    } finally {
      for (const [i, feed] of feeds.entries()) if (feed !== given[i]) provider.move(feed.tensor.token ?? 0, 0);
    }
  }

  private bufferOf(label: string, tensor: OnnxValue): GpuBuffer | undefined {
    const buffer = gpuBufferOf('run', label, tensor);
    if (buffer && buffer.runtime !== this.loaded.provider.runtime) {
      invalid('run', `${label} is on another device than the session: ${buffer.runtime.device.description}`);
    }
    return buffer;
  }

  private fetchOf(name: string, target: OnnxValue | null): Fetch {
    if (!target) return { name, target };
    const label = `the preallocated output '${name}'`;
    const buffer = this.bufferOf(label, target);
    if (!buffer) describeTensor(label, target);
    return { name, target, buffer };
  }

  /** A feed that is on the device gets a token, which the caller frees. */
  private feedOf({ name, type }: OrtValueInfo, value: OnnxValue): OrtFeed {
    const label = `input '${name}'`;
    const buffer = this.bufferOf(label, value);
    const onHost = buffer ? undefined : describeTensor(label, value);
    const code = typeCodeOf(value.type);
    if (type !== undefined && type !== code) invalid('run', `${label} must be ${typeNameOf(type)}, not ${value.type}`);
    if (onHost) return { name, tensor: onHost };
    const held = holdAs(buffer as GpuBuffer, value);
    return { name, tensor: { type: code, shape: held.shape, token: this.loaded.provider.tensors.add(held) } };
  }

  /** Uploads a feed from the host if only Sinter reads it. */
  private async placed(feed: OrtFeed): Promise<OrtFeed> {
    const { name, tensor } = feed;
    const { provider } = this.loaded;
    const { placement, runtime, tensors } = provider;
    const dtype = dtypeOf(tensor.type);
    if (!dtype || !tensor.data || !placement.feedsDevice(name)) return feed;
    checkAttached(feed);
    const data = elementsOf(tensor.data, dtype);
    const token = tensors.add(await provider.limited(() => runtime.fromHostAsync(data, tensor.shape, dtype)));
    return { name, tensor: { type: tensor.type, shape: tensor.shape, token } };
  }
}
