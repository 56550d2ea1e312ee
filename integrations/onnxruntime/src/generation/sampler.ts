import { type DType, encode, type HostArray, keyOf, type Shape, type Value } from '@sinter/core';
import type { Call, GraphPrograms, Runtime, TracedGraph } from '@sinter/runtime';
import type { Eventually } from '../eventually.js';
import { releaseAll } from '../executor.js';
import type { DeviceSession } from '../handler.js';
import type { GenerationConfig, Sequences } from './library.js';
import type { LogitsRules } from './logits-rules.js';
import { SAMPLING_INPUTS, type SamplingForm, type SamplingInputs, samplingGraph } from './sampling-graph.js';

/** Chooses the tokens of one `generate`, and keeps on the device what later choices need of earlier ones. */
export class Sampler {
  private readonly runtime: Runtime;
  private readonly programs: GraphPrograms<TracedGraph>;
  /** Each is held. */
  private readonly state: SamplingInputs = {};
  private form: SamplingForm | undefined;
  private call: Call<TracedGraph> | undefined;
  private phase: string | undefined;
  /** How long the sequences are, counting the tokens that have not been read yet. */
  private length: number;
  private readonly prompt: Sequences;

  constructor(
    private readonly session: DeviceSession,
    private readonly rules: LogitsRules,
    private readonly config: GenerationConfig,
    prompt: Sequences,
    private readonly tokenType: DType,
    private readonly seed: number,
  ) {
    this.runtime = session.runtime;
    this.programs = session.samplingPrograms;
    this.prompt = prompt.map((row) => [...row]);
    this.length = prompt[0].length;
  }

  /** Compiles the program for such logits, unless it is there. */
  prepare(logits: Value): Eventually<void> {
    this.call ??= this.begin(logits);
    return this.programs.find(this.call) ? undefined : this.programs.prepare(this.call, true);
  }

  /** Queues the choice of the next tokens, and gives them held, as [rows, 1]. It comes after `prepare`. */
  next(logits: Value): Value {
    const { runtime, programs, state, rules, length } = this;
    const call = this.call as Call<TracedGraph>;
    const { draw, hasOverrides, timestamps, tokenType } = this.form as SamplingForm;
    const [rows, , vocabulary] = logits.shape;
    if (draw) this.put('key', Uint32Array.of(this.seed, length), [2], 'uint32');
    const phase = hasOverrides ? rules.phaseAt(length) : undefined;
    if (phase !== this.phase) this.put('overrides', rules.overridesAt(length, vocabulary), [vocabulary], 'float32');
    this.phase = phase;
    if (timestamps) this.ignorePrompt(rows);

    const inputs = [logits];
    for (const name of SAMPLING_INPUTS) if (state[name]) inputs.push(state[name]);
    const [chosen, seen] = runtime.limited(this.session.settings, () =>
      programs.run(call, programs.obtain(call, true), runtime.resolve(inputs)),
    );
    const tokens = runtime.wrap({ shape: [rows, 1], dtype: tokenType }, chosen);
    if (seen) this.keep('seen', runtime.wrap({ shape: [rows, vocabulary], dtype: 'bool' }, seen));
    if (timestamps) {
      this.keep('previous', runtime.hold(state.last as Value));
      this.keep('last', runtime.hold(tokens));
    }
    this.length++;
    return tokens;
  }

  dispose(): void {
    releaseAll(this.runtime, Object.values(this.state));
  }

  private begin({ shape, dtype }: Value): Call<TracedGraph> {
    const { rules, prompt, tokenType } = this;
    const { do_sample, top_k, top_p } = this.config;
    const [rows, , vocabulary] = shape;
    const topP = Math.min(top_p ?? 1, 1);
    const form: SamplingForm = {
      logits: { shape, dtype },
      tokenType,
      draw: do_sample ? { topK: Math.max(Math.floor(top_k ?? 0), 0), hasTopP: topP < 1 } : undefined,
      hasPenalty: rules.penalty !== 1,
      hasOverrides: rules.hasOverrides,
      timestamps: rules.timestamps && { first: rules.timestamps.first, endOfText: rules.timestamps.endOfText },
    };
    this.form = form;
    this.put('settings', Float32Array.of(rules.penalty, rules.temperature, topP), [3], 'float32');
    if (form.hasPenalty) {
      const seen = new Uint8Array(rows * vocabulary);
      for (const [row, tokens] of prompt.entries())
        for (const token of tokens) if (token >= 0 && token < vocabulary) seen[row * vocabulary + Number(token)] = 1;
      this.put('seen', seen, [rows, vocabulary], 'bool');
    }
    for (const [back, name] of form.timestamps ? (['last', 'previous'] as const).entries() : []) {
      const tokens = prompt.map((row) => row.at(-1 - back) ?? 0n);
      this.put(name, encode(tokens, tokenType), [rows, 1], tokenType);
    }
    return {
      key: keyOf(form),
      numbers: [],
      *trace() {
        yield;
        return { graph: samplingGraph(form), updates: [] };
      },
    };
  }

  /** To Whisper's rules, a last token from before the text is no time, and a previous one is. */
  private ignorePrompt(rows: number): void {
    const { first, start } = this.rules.timestamps as NonNullable<LogitsRules['timestamps']>;
    const fill = (name: 'last' | 'previous', token: number): void =>
      this.put(name, encode(new Array(rows).fill(token), this.tokenType), [rows, 1], this.tokenType);
    if (this.length - start < 1) fill('last', 0);
    if (this.length - start < 2) fill('previous', first);
  }

  private put(name: keyof SamplingInputs, data: HostArray, shape: Shape, dtype: DType): void {
    this.keep(name, this.runtime.fromHost(data, shape, dtype));
  }

  private keep(name: keyof SamplingInputs, value: Value): void {
    if (this.state[name]) this.runtime.release(this.state[name]);
    this.state[name] = value;
  }
}
