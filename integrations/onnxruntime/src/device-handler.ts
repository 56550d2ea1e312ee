import { setImmediate as nextTurn } from 'node:timers/promises';
import { type DType, invalid, precisionOn, SinterError, Value, withPrintableMessage } from '@sinter/core';
import { type OrtModel, type OrtRunOptions, OrtSession, type OrtTensor, type OrtValueInfo } from '@sinter/native';
import type { GraphPrograms, Profile, Runtime, Settings, TracedGraph } from '@sinter/runtime';
import { collectingWhenFull } from '@sinter/runtime';
import type { InferenceSession, OnnxValue, SessionHandler, Tensor } from 'onnxruntime-node';
import { DeferredOutputs } from './deferred-outputs.js';
import { dtypeOf, elementsOf, typeNameOf } from './element-types.js';
import { Executor, type Outcome, type Output, releaseAll } from './executor.js';
import { Gate } from './gate.js';
import { type GpuBuffer, gpuBufferOf, holdAs } from './gpu-tensors.js';
import type { DeviceSession, Explanation, Handler, OnnxRuntime } from './handler.js';
import { describeTensor } from './host-tensors.js';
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
import { type Want, Wants } from './selection.js';
import { type Feed, Shortcut } from './shortcut.js';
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
  const sampling = provider.runtime.newPrograms('The sampling of tokens', settings);
  let shortcut: Shortcut | undefined;
  const free = (): void => {
    session.release();
    shortcut?.dispose();
    sampling.dispose();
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
    const { runtime } = provider;
    // A profile is of ONNX Runtime's own runs.
    const mayBypass = nodes.every((node) => node.provider === 'sinter') && sessionOptions.profilePrefix === undefined;
    const ways = mayBypass ? provider.waysThrough(model) : undefined;
    shortcut = ways && new Shortcut(runtime, model.inputs, ways);
    const { outputs } = model;
    const executor = new Executor(session, provider, model, shortcut);
    const stays = outputs.map(({ name }) => locations.stays(name));
    const reader = new OutputReader(ort.Tensor, runtime, outputs, stays);
    const waits = outputs.map(({ name, type }) => locations.isDeferred(name) && dtypeOf(type) !== 'bfloat16');
    const deferred = new DeferredOutputs(
      new Set([...waits.keys()].filter((i) => waits[i])),
      runtime,
      executor,
      shortcut,
    );
    if (shortcut) shortcut.anticipate(new Wants(waits.map((waiting) => (waiting ? 'shape' : 'all'))));
    else provider.anticipate();
    return new DeviceHandler({ session, provider, model, nodes, executor, reader, deferred, sampling, free });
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
  readonly executor: Executor;
  readonly deferred: DeferredOutputs;
  readonly sampling: GraphPrograms<TracedGraph>;
  readonly free: () => void;
}

const DEFAULT_RUN = runOptionsOf({});

class DeviceHandler implements Handler, DeviceSession {
  readonly runtime: Runtime;
  readonly settings: Settings;
  readonly samplingPrograms: GraphPrograms<TracedGraph>;
  readonly onDevice: DeviceSession = this;
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  /** For each input, its name in errors and its type. */
  private readonly ports: readonly { readonly label: string; readonly type: string | undefined }[];
  /** For each output, the fetch of it into a new tensor. */
  private readonly plainFetches: ReadonlyMap<string, Fetch>;
  private readonly gate = new Gate(MOST_RUNS);
  private released: Promise<void> | undefined;

  constructor(private readonly loaded: Loaded) {
    const { inputs, outputs } = loaded.model;
    this.runtime = loaded.provider.runtime;
    this.settings = loaded.provider.target.settings;
    this.samplingPrograms = loaded.sampling;
    this.ports = inputs.map(({ name, type }) => ({
      label: `input '${name}'`,
      type: type === undefined ? type : typeNameOf(type),
    }));
    this.plainFetches = new Map(outputs.map(({ name }, position) => [name, { name, position, target: null }]));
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
    const wanted: Fetch[] = [];
    const each = new Array<Want>(this.outputNames.length).fill('none');
    for (const name in fetches) {
      const fetch = this.fetchOf(name, fetches[name]);
      wanted.push(fetch);
      each[fetch.position] = !fetch.target && this.loaded.deferred.positions.has(fetch.position) ? 'shape' : 'all';
    }
    const given: Feed[] = [];
    try {
      // Feeds on the device are held at once, so that the user may dispose of them while the run waits.
      for (let i = 0; i < this.ports.length; i++) given.push(this.feedOf(i, feeds[this.inputNames[i]]));
      const result = this.execute(given, new Wants(each), runOptions, (outcome) => this.read(wanted, outcome));
      // A loop of runs that wait for nothing else must still let the event loop turn, and the device is busy by then.
      await Promise.allSettled([result, nextTurn()]);
      return await result;
    } catch (error) {
      throw withPrintableMessage(error);
    } finally {
      releaseAll(this.runtime, given);
    }
  }

  hold(feeds: SessionHandler.FeedsType): Value[] {
    const held: Value[] = [];
    try {
      for (const [i, name] of this.inputNames.entries()) held.push(this.valueOf(this.feedOf(i, feeds[name])));
      return held;
    } catch (error) {
      releaseAll(this.runtime, held);
      throw withPrintableMessage(error);
    }
  }

  async queue(inputs: readonly Value[], wants: Wants): Promise<(Value | undefined)[]> {
    this.checkAlive();
    const onDevice = (output: Output | undefined): Value | undefined => output && this.valueOf(output as Feed);
    try {
      return await this.execute(inputs, wants, DEFAULT_RUN, ({ outputs }) => outputs.map(onDevice));
    } catch (error) {
      throw withPrintableMessage(error);
    }
  }

  tensorsOf(outputs: readonly (Value | undefined)[]): Promise<Record<string, OnnxValue>> {
    const fetches = [...this.plainFetches.values()].filter(({ position }) => outputs[position]);
    return this.read(fetches, { outputs });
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
    const { provider, nodes, executor } = this.loaded;
    const { runtime, settings } = provider.target;
    return {
      device: runtime.device.description,
      precision: precisionOn(runtime.device, settings.precision),
      nodes: structuredClone(nodes),
      steps: executor.steps(),
    };
  }

  /** Runs that were begun before this still give their results. */
  dispose(): Promise<void> {
    forgotten.unregister(this);
    const { deferred, free } = this.loaded;
    this.released ??= this.gate
      .drained()
      .then(() => deferred.settle())
      .finally(free);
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

  private execute<Result>(
    feeds: readonly Feed[],
    wants: Wants,
    options: OrtRunOptions,
    take: (outcome: Outcome) => Result | Promise<Result>,
  ): Promise<Result> {
    const { provider, executor } = this.loaded;
    const run = (): Promise<Result> => executor.run(feeds, wants, options, take);
    return this.gate.run(() => provider.limited(() => collectingWhenFull(this.runtime, run)));
  }

  private read(fetches: readonly Fetch[], outcome: Outcome): Promise<SessionHandler.ReturnType> {
    const { provider, reader, deferred } = this.loaded;
    const { outputs } = outcome;
    const isPartial = outputs.some((output) => output && !(output instanceof Value) && 'uncomputed' in output);
    const defer = isPartial ? deferred.tensorsOf(reader.TensorClass, this, outcome) : undefined;
    return provider.limited(() => reader.readAll(fetches, outputs, defer));
  }

  /** It takes over a value's hold, and uploads anything else. */
  private valueOf(tensor: Value | OrtTensor<ArrayBuffer | ArrayBufferView>): Value {
    if (tensor instanceof Value) return tensor;
    const dtype = dtypeOf(tensor.type) as DType;
    const data = elementsOf(tensor.data as ArrayBuffer, dtype);
    return this.loaded.provider.limited(() => this.runtime.fromHost(data, tensor.shape, dtype));
  }

  private bufferOf(label: string, tensor: OnnxValue): GpuBuffer | undefined {
    const buffer = gpuBufferOf('run', label, tensor);
    if (buffer && buffer.runtime !== this.loaded.provider.runtime) {
      invalid('run', `${label} is on another device than the session: ${buffer.runtime.device.description}`);
    }
    return buffer;
  }

  private fetchOf(name: string, target: OnnxValue | null): Fetch {
    const plain = this.plainFetches.get(name) as Fetch;
    if (!target) return plain;
    const label = `the preallocated output '${name}'`;
    const buffer = this.bufferOf(label, target);
    if (!buffer) describeTensor(label, target);
    return { ...plain, target, buffer };
  }

  /** A feed that is on the device gets a hold, which the caller releases. */
  private feedOf(input: number, value: OnnxValue): Feed {
    const { label, type } = this.ports[input];
    const buffer = this.bufferOf(label, value);
    const onHost = buffer ? undefined : describeTensor(label, value);
    if (type !== undefined && type !== value.type) invalid('run', `${label} must be ${type}, not ${value.type}`);
    return onHost ?? holdAs(buffer as GpuBuffer, value);
  }
}
