// The interface of the ONNX Runtime addon (native/ort), and the promises around its calls.

import { addonPath, loadAddon } from './addon.js';

/** The name under which ONNX Runtime knows the provider. */
export const ORT_PROVIDER = 'SinterExecutionProvider';

/**
 * A tensor of ONNX Runtime's, with exactly one of `token`, `data` and `strings`.
 *
 * A token stands in for a device address, and names a tensor that JavaScript holds. The addon makes even tokens,
 * JavaScript may make odd ones, and an empty tensor may have the token 0.
 */
export interface OrtTensor<Data = ArrayBuffer> {
  /** ONNX's code for the element type. It is absent for a sequence, a map or an empty optional, as is all else. */
  readonly type: number;
  readonly shape: readonly number[];
  readonly token?: number;
  readonly data?: Data;
  readonly strings?: readonly string[];
}

/** A named value of a graph. Only tensors have a `type`, and only those of known rank a `shape`. */
export interface OrtValueInfo {
  readonly name: string;
  readonly type?: number;
  /** A size that is not known is a symbol, or ''. */
  readonly shape?: readonly (number | string)[];
  readonly constant?: OrtTensor;
  /** In place of `constant`, for one that ONNX Runtime cannot load. */
  readonly external?: OrtExternalData;
}

/** Where a constant lies in an external data file. None of it has been checked. */
export interface OrtExternalData {
  /** The model's path, or '' if it has none. */
  readonly model: string;
  /** From the model's folder. */
  readonly file: string;
  readonly offset: number;
  /** 0 if the model does not say. */
  readonly bytes: number;
}

/** A subgraph is given as null. */
export type OrtAttribute = number | string | readonly number[] | readonly string[] | OrtTensor | null;

export interface OrtNode {
  readonly name: string;
  readonly op: string;
  readonly domain: string;
  /** The opset in which this version of the operator first appeared. */
  readonly since: number;
  /** The provider that already has this node, or ''. */
  readonly provider: string;
  /** An optional input or output that is left out is ''. */
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  /** The values of this graph that the node's subgraphs read. */
  readonly implicitInputs: readonly string[];
  readonly attributes: readonly (readonly [name: string, value: OrtAttribute])[];
  /** An If's subgraphs, by attribute. They are offered first, so each of their partitions is one node by now. */
  readonly branches?: readonly (readonly [name: string, graph: OrtGraph])[];
}

export interface OrtGraph {
  /** In topological order. */
  readonly nodes: readonly OrtNode[];
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly values: readonly OrtValueInfo[];
  /** For a partition, the name of the node that takes its place. */
  readonly fusedAs?: string;
}

/** Positions in a graph's nodes. */
export interface OrtClaim {
  /** Each is fused into one partition. */
  readonly groups: readonly (readonly number[])[];
  /** Nodes for the kernels that the addon registers, which is to say If. */
  readonly singles: readonly number[];
}

/** What ONNX Runtime asks of a provider. Any `data` is its own memory, and is detached once the hook has answered. */
export interface OrtHooks {
  /** Offers the main graph or a subgraph, perhaps more than once. */
  claim(graph: OrtGraph): Eventually<OrtClaim>;
  /** Gives a number by which `compute` will name this group. */
  compile(graph: OrtGraph): Eventually<number>;
  compute(question: {
    partition: number;
    inputs: OrtTensor[];
  }): Eventually<{ token: number; shape: readonly number[] }[]>;
  /** At least one side is on the device, and neither is empty. */
  copy(question: { from: OrtTensor; to: OrtTensor }): Eventually<void>;
  /** The tensor named `from` is now named `to`, which replaces any other of that name. A move to 0 frees it. */
  move(from: number, to: number): void;
}

type Eventually<T> = T | Promise<T>;

export interface OrtSessionOptions {
  readonly intraOpThreads: number;
  readonly interOpThreads: number;
  readonly optimizationLevel: number;
  readonly executionMode: number;
  readonly cpuArena: boolean;
  readonly logId: string;
  readonly logSeverity: number;
  readonly profilePrefix: string | undefined;
  readonly config: readonly (readonly [key: string, value: string])[];
  readonly externalData: readonly { readonly path: string; readonly data: Uint8Array }[];
}

export interface OrtRunOptions {
  readonly tag: string;
  /** −1 takes the session's. */
  readonly logSeverity: number;
}

export interface OrtModel {
  readonly inputs: readonly OrtValueInfo[];
  readonly outputs: readonly OrtValueInfo[];
  /** Where ONNX Runtime finally put each node, those of subgraphs included. */
  readonly placements: readonly { readonly name: string; readonly op: string; readonly provider: string }[];
}

/** Host data is read until the run ends, even if it is transferred meanwhile. */
export interface OrtFeed {
  readonly name: string;
  readonly tensor: OrtTensor<ArrayBufferView>;
}

export interface OrtFetch {
  readonly name: string;
  readonly onDevice: boolean;
}

interface SessionHandle {
  load(job: number, model: string | Uint8Array, options: OrtSessionOptions): void;
  run(job: number, feeds: readonly OrtFeed[], fetches: readonly OrtFetch[], options: OrtRunOptions): void;
  /** Pairs of tokens, in one flat list. */
  takeMoves(): number[];
  endProfiling(): void;
  release(): void;
}

type Question = Exclude<keyof OrtHooks, 'move'>;

interface Listener {
  ask(call: number, session: number, hook: Question, question: unknown): void;
  finish(job: number, error: string | undefined, outcome: unknown): void;
}

interface OrtAddon {
  open(path: string, logSeverity: number, listener: Listener): void;
  answer(call: number, answer: unknown): void;
  refuse(call: number, error: string): void;
  close(): void;
  Session: new (id: number) => SessionHandle;
}

interface Job {
  /** Keeps what the addon borrows from being collected. */
  readonly borrowed: unknown;
  finish(error: unknown, outcome: unknown): void;
}

const answerers = new Map<number, (hook: Question, question: unknown) => unknown>();
const jobs = new Map<number, Job>();
/** What hooks have thrown. Only text passes through ONNX Runtime, so a refusal begins with its error's key here. */
const thrown = new Map<number, unknown>();
const THROWN_KEY = /\[Sinter error (\d+)\]/;
let lastId = 0;
let opened: OrtAddon | undefined;

function listenerFor(addon: OrtAddon): Listener {
  return {
    ask(call, session, hook, question) {
      const answer = (value: unknown): void => addon.answer(call, value);
      const refuse = (error: unknown): void => {
        thrown.set(call, error);
        addon.refuse(call, `[Sinter error ${call}] ${error instanceof Error ? error.message : error}`);
      };
      try {
        const answerer = answerers.get(session);
        if (!answerer) throw new Error('the session has been released');
        const result = answerer(hook, question);
        if (result instanceof Promise) result.then(answer, refuse);
        else answer(result);
      } catch (error) {
        refuse(error);
      }
    },
    finish(id, error, outcome) {
      const job = jobs.get(id);
      jobs.delete(id);
      const key = Number(THROWN_KEY.exec(error ?? '')?.[1]);
      const failure = error === undefined ? undefined : (thrown.get(key) ?? new Error(error));
      // ONNX Runtime passes on only a job's first error.
      if (jobs.size > 0) thrown.delete(key);
      else if (thrown.size > 0) thrown.clear();
      job?.finish(failure, outcome);
    },
  };
}

function open(logSeverity: number): OrtAddon {
  if (opened) return opened;
  const addon = loadAddon<OrtAddon>('sinter_ort');
  addon.open(addonPath('sinter_ort'), logSeverity, listenerFor(addon));
  process.once('exit', () => addon.close());
  opened = addon;
  return addon;
}

/** Does now what the first session would, and says whether that worked. If not, that session throws the cause. */
export function startOrt(logSeverity: number): boolean {
  try {
    return Boolean(open(logSeverity));
  } catch {
    return false;
  }
}

/** A session in the ONNX Runtime that onnxruntime-node has loaded, with `hooks` as its first provider. */
export class OrtSession {
  private readonly id = ++lastId;
  private readonly handle: SessionHandle;

  /** `logSeverity` is the process's, and counts only if ONNX Runtime has not been used yet. */
  constructor(
    private readonly hooks: OrtHooks,
    logSeverity: number,
  ) {
    this.handle = new (open(logSeverity).Session)(this.id);
    answerers.set(this.id, (hook, question) => {
      this.applyMoves();
      return hooks[hook](question as never);
    });
  }

  load(model: string | Uint8Array, options: OrtSessionOptions): Promise<OrtModel> {
    const start = (job: number): void => this.handle.load(job, model, options);
    return this.perform(start, [model, options], (outcome) => outcome as OrtModel);
  }

  /** `take` gets the outputs in the order of `fetches`. Their tokens are freed as soon as it returns. */
  run<T>(
    feeds: readonly OrtFeed[],
    fetches: readonly OrtFetch[],
    options: OrtRunOptions,
    take: (outputs: OrtTensor[]) => T,
  ): Promise<T> {
    const start = (job: number): void => this.handle.run(job, feeds, fetches, options);
    return this.perform(start, feeds, (outcome) => take(outcome as OrtTensor[]));
  }

  endProfiling(): void {
    this.handle.endProfiling();
  }

  /** A run that is still under way fails when it next needs a hook. */
  release(): void {
    answerers.delete(this.id);
    this.handle.release();
  }

  private perform<T>(start: (job: number) => void, borrowed: unknown, take: (outcome: unknown) => T): Promise<T> {
    const result = new Promise<T>((resolve, reject) => {
      const id = ++lastId;
      start(id);
      const finish = (error: unknown, outcome: unknown): void => {
        try {
          this.applyMoves();
          if (error !== undefined) throw error;
          resolve(take(outcome));
        } catch (failure) {
          reject(failure);
        }
      };
      jobs.set(id, { borrowed, finish });
    });
    // By then the addon has destroyed the outputs, which frees their tokens.
    return result.finally(() => this.applyMoves());
  }

  private applyMoves(): void {
    const moves = this.handle.takeMoves();
    for (let i = 0; i < moves.length; i += 2) this.hooks.move(moves[i], moves[i + 1]);
  }
}
