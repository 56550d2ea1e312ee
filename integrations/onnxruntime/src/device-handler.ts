import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  type DType,
  invalid,
  isOutOfMemory,
  precisionOn,
  SinterError,
  Value,
  withPrintableMessage,
} from '@sinter/core';
import { type OrtModel, type OrtRunOptions, OrtSession, type OrtTensor, type OrtValueInfo } from '@sinter/native';
import type { GraphPrograms, Profile, Runtime, Settings, TracedGraph } from '@sinter/runtime';
import { collectingWhenFull } from '@sinter/runtime';
import type { InferenceSession, OnnxValue, SessionHandler, Tensor } from 'onnxruntime-node';
import { DeferredOutputs } from './deferred-outputs.js';
import { dtypeOf, elementsOf, typeNameOf } from './element-types.js';
import type { Eventually } from './eventually.js';
import { Executor, type Outcome, type Output, releaseAll } from './executor.js';
import { Gate } from './gate.js';
import type { DeviceSession, Explanation, Handler, OnnxRuntime } from './handler.js';
import { labelOf } from './lower/rules.js';
import {
  checkEngines,
  checkKeptNodes,
  type OutputLocations,
  runOptionsOf,
  sessionOptionsOf,
  severityOf,
} from './options.js';
import { OutputReader } from './outputs.js';
import type { NodeReport } from './placement.js';
import { Ports, Request } from './ports.js';
import type { SessionContext } from './programs/lowering.js';
import { Provider } from './provider.js';
import type { Wants } from './selection.js';
import { type Feed, Shortcut } from './shortcut.js';
import { StepRuns } from './step-runs.js';
import { hooksAwaiting } from './waiting-hooks.js';

/** A run holds its inputs and outputs on the device, so further runs of a session wait on the host. */
const MAX_RUNS = 8;

/** The stock binding frees a session that is collected without `release`, and so do we. */
const forgotten = new FinalizationRegistry<() => void>((free) => free());

function metadataOf({ name, type, shape = [] }: OrtValueInfo): InferenceSession.ValueMetadata {
  if (type === undefined) return { name, isTensor: false };
  return { name, isTensor: true, type: typeNameOf(type) as Tensor.Type, shape: [...shape] };
}

interface Choices {
  readonly settings: Settings;
  readonly engines: SessionContext['engines'];
  readonly kept: ReadonlyMap<string | RegExp, SessionContext['keepsFloat32']>;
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
  const coming = opening.then(
    (runtime) => new Provider({ runtime, settings, engines, keepsFloat32, keepsOutputs: locations.keepsAny }),
  );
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
    const waiting = outputs.flatMap(({ name, type }, i) =>
      locations.isDeferred(name) && dtypeOf(type) !== 'bfloat16' ? i : [],
    );
    const deferred = new DeferredOutputs(new Set(waiting), runtime, executor, shortcut);
    const ports = new Ports(runtime, model, deferred.positions);
    if (shortcut) shortcut.anticipate(ports.usual.wants);
    else provider.anticipate();
    return new DeviceHandler({ session, provider, model, nodes, ports, executor, reader, deferred, sampling, free });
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
  readonly ports: Ports;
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
  private readonly gate = new Gate(MAX_RUNS);
  private readonly steps: StepRuns;
  private released: Promise<void> | undefined;

  constructor(private readonly loaded: Loaded) {
    const { inputs, outputs } = loaded.model;
    this.runtime = loaded.provider.runtime;
    this.settings = loaded.provider.target.settings;
    this.samplingPrograms = loaded.sampling;
    this.inputNames = inputs.map(({ name }) => name);
    this.outputNames = outputs.map(({ name }) => name);
    this.inputMetadata = inputs.map(metadataOf);
    this.outputMetadata = outputs.map(metadataOf);
    this.steps = new StepRuns(loaded, this.inputNames, (feed) => this.valueOf(feed));
    forgotten.register(this, loaded.free, this);
  }

  async run(
    feeds: SessionHandler.FeedsType,
    fetches: SessionHandler.FetchesType,
    options: InferenceSession.RunOptions,
  ): Promise<SessionHandler.ReturnType> {
    this.checkAlive();
    const runOptions = runOptionsOf(options);
    const request = this.loaded.ports.requestOf(fetches);
    let given: readonly Feed[] = [];
    try {
      const stepped = request === this.loaded.ports.usual ? this.steps.run(feeds) : undefined;
      // Feeds on the device are held at once, so that the user may dispose of them while the run waits.
      if (!stepped) given = this.loaded.ports.feedsOf(feeds);
      const result =
        stepped ?? this.execute(given, request.wants, runOptions, (outcome) => this.read(request, outcome));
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
    const given = this.loaded.ports.feedsOf(feeds);
    try {
      for (const [i, feed] of given.entries()) given[i] = this.valueOf(feed);
      return given as Value[];
    } catch (error) {
      releaseAll(this.runtime, given);
      throw error;
    }
  }

  queue(inputs: readonly Value[], wants: Wants): Eventually<readonly (Value | undefined)[]> {
    this.checkAlive();
    try {
      const outputs = this.loaded.executor.runIfReady(inputs, wants);
      if (outputs) return outputs as readonly (Value | undefined)[];
    } catch (error) {
      if (!isOutOfMemory(error)) throw withPrintableMessage(error);
    }
    const onDevice = (output: Output | undefined): Value | undefined => output && this.valueOf(output as Feed);
    const queued = this.execute(inputs, wants, DEFAULT_RUN, ({ outputs }) => outputs.map(onDevice));
    return queued.catch((error) => Promise.reject(withPrintableMessage(error)));
  }

  openSteps(inputs: readonly Value[], wants: Wants): ReturnType<Executor['openSteps']> {
    this.checkAlive();
    return this.loaded.executor.openSteps(inputs, wants);
  }

  tensorsOf(outputs: readonly (Value | undefined)[]): Promise<Record<string, OnnxValue>> {
    const { plain } = this.loaded.ports;
    return this.read(
      new Request(
        plain.filter(({ position }) => outputs[position]),
        plain.length,
      ),
      { outputs },
    );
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
    take: (outcome: Outcome) => Eventually<Result>,
  ): Promise<Result> {
    const { provider, executor } = this.loaded;
    const run = (): Promise<Result> => executor.run(feeds, wants, options, take);
    return this.gate.run(() => provider.limited(() => collectingWhenFull(this.runtime, run)));
  }

  private read(request: Request, outcome: Outcome): Promise<SessionHandler.ReturnType> {
    const { provider, reader, deferred } = this.loaded;
    const { outputs } = outcome;
    const isPartial = outputs.some((output) => output && !(output instanceof Value) && 'uncomputed' in output);
    const defer = isPartial ? deferred.tensorsOf(reader.TensorClass, this, outcome) : undefined;
    return provider.limited(() => reader.readAll(request, outputs, defer));
  }

  /** It takes over a value's hold, and uploads anything else. */
  private valueOf(tensor: Value | OrtTensor<ArrayBuffer | ArrayBufferView>): Value {
    if (tensor instanceof Value) return tensor;
    const dtype = dtypeOf(tensor.type) as DType;
    const data = elementsOf(tensor.data as ArrayBuffer, dtype);
    return this.loaded.provider.limited(() => this.runtime.fromHost(data, tensor.shape, dtype));
  }
}
