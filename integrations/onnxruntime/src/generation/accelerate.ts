import { invalid, kindOf } from '@sinter/core';
import type { InferenceSession } from 'onnxruntime-node';
import { findHandler } from '../backend.js';
import type { Explanation, Handler } from '../handler.js';
import { checkSeed, generateOnDevice } from './generate.js';
import { basePrototypeOf, type GenerateOptions, type Library, libraryOf, type Model } from './library.js';
import { decoderNameOf, intercepted } from './takeover.js';

type Report = NonNullable<Explanation['generate']>;

/** For each accelerated model: what gives its library, or else why it always takes the stock loop. */
const accelerated = new WeakMap<Model, (() => Promise<Library>) | string>();
const patched = new WeakSet<Model>();
const reports = new WeakMap<Handler, Report>();

/** A model with any of these of its own makes its steps in a way that Sinter does not know. */
const STEP_METHODS = ['forward', 'prepare_inputs_for_generation', '_update_model_kwargs_for_generation'] as const;

const isModel = (given: unknown): given is Model => typeof (given as Model | undefined)?.sessions === 'object';

/** The model of a pipeline, or the model itself. Both are functions. */
export function modelOf(given: unknown): Model | undefined {
  const inner = (given as { model?: unknown } | undefined)?.model;
  return isModel(given) ? given : isModel(inner) ? inner : undefined;
}

/** The session that a model runs for each token, or its only one. */
export const mainSessionOf = (model: Model): InferenceSession | undefined =>
  model.sessions[decoderNameOf(model)] ?? model.sessions.model;

export const generateReportOf = (handler: Handler): Report | undefined => reports.get(handler);

function report(handler: Handler | undefined, reason: string | undefined): void {
  if (handler) reports.set(handler, reason === undefined ? { loop: 'device' } : { loop: 'stock', reason });
}

function supportFor(model: Model, base: Model): (() => Promise<Library>) | string {
  const own = STEP_METHODS.find((name) => model[name] !== base[name]);
  if (own) return `the model has its own ${own}`;
  const handler = findHandler(model.sessions[decoderNameOf(model)]);
  return handler?.onDevice ? libraryOf(base) : 'its decoder does not run on a device of Sinter';
}

/** Models such as Whisper call the base class's `generate` from their own, so that is the one to replace. */
function patch(base: Model): void {
  const stock = base.generate;
  base.generate = async function generate(this: Model, options: GenerateOptions): Promise<unknown> {
    const support = accelerated.get(this);
    const handler = support ? findHandler(mainSessionOf(this)) : undefined;
    if (!support || !handler) return stock.call(this, options);
    const leave = (reason: string): undefined => {
      report(handler, reason);
      handler.runtime?.fallback('generate', reason, false);
    };
    if (typeof support === 'string') return leave(support) ?? stock.call(this, options);
    checkSeed(options);
    const request = { model: this, handler, library: await support(), options };
    return intercepted(this, stock, options, (start) => {
      const result = generateOnDevice(request, start);
      if (typeof result === 'string') return leave(result);
      report(handler, undefined);
      return result;
    });
  };
  patched.add(base);
}

/**
 * Gives a transformers.js model, or a pipeline's, a `generate` that chooses its tokens on the device. What that cannot
 * serve takes the stock loop, and `explain` says why. It returns its argument, and leaves a model that cannot generate
 * as it is. Calling it again does nothing.
 *
 * @example
 * const chat = accelerate(await pipeline('text-generation', name, { session_options: forTransformers() }));
 */
export function accelerate<SessionContext extends object>(pipelineOrModel: SessionContext): SessionContext {
  const model = modelOf(pipelineOrModel);
  if (!model)
    invalid('accelerate', `it takes a pipeline or a model of transformers.js, not ${kindOf(pipelineOrModel)}`);
  const base = model.can_generate && !accelerated.has(model) ? basePrototypeOf(model) : undefined;
  if (!base) return pipelineOrModel;
  const support = supportFor(model, base);
  accelerated.set(model, support);
  report(findHandler(mainSessionOf(model)), typeof support === 'string' ? support : undefined);
  if (!patched.has(base)) patch(base);
  return pipelineOrModel;
}
