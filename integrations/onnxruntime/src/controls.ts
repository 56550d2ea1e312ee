import { invalid } from '@sinter/core';
import { findRuntime, type Profile, type RuntimeStats, referenceRuntime } from '@sinter/runtime';
import type { InferenceSession } from 'onnxruntime-node';
import { handlerOf } from './backend.js';
import { generateReportOf, mainSessionOf, modelOf } from './generation/accelerate.js';
import type { Explanation } from './handler.js';

/**
 * Says where each node of a session runs, why any was left to the CPU provider, and what ran each step. Given a pipeline
 * or a model of transformers.js, it explains the decoder's session, or the only one.
 */
export function explain(
  session: InferenceSession | { readonly sessions: object } | { readonly model: object },
): Explanation {
  const model = modelOf(session);
  const handler = handlerOf('explain', model ? mainSessionOf(model) : (session as InferenceSession));
  const generate = generateReportOf(handler);
  return { ...handler.explain(), ...(generate && { generate }) };
}

/**
 * Runs the session once on `feeds`, timing each step on its own, and gives their rates against the device's peak. Other
 * work on the device meanwhile is in it too.
 *
 * @example
 * console.log(`${await profile(session, { input })}`);
 */
export async function profile(session: InferenceSession, feeds: InferenceSession.FeedsType): Promise<Profile> {
  const handler = handlerOf('profile', session);
  const missing = handler.inputNames.find((name) => !feeds?.[name]);
  if (missing !== undefined) invalid('profile', `input '${missing}' is missing in the feeds`);
  return handler.profile(feeds);
}

/** The counts and the memory, over every frontend, of the session's device, or else of the one that the settings name. */
export function stats(session?: InferenceSession): RuntimeStats {
  const runtime = session === undefined ? findRuntime() : handlerOf('stats', session).runtime;
  return (runtime ?? referenceRuntime()).stats();
}
