// What a process does with a decoder: it is timed first, and checked afterwards.

import { accelerate, forTransformers } from '@sinter/onnxruntime';
import * as ort from 'onnxruntime-node';
import { timed } from '../cases/onnx/sessions.js';
import { loadTransformers } from '../frontends/transformers.js';
import { TOLERANCES } from '../parity.js';
import { Conversation, rowOf, seededIds } from './conversation.js';
import { type Generated, greedyProblem, loopProblems, placementProblems, timedGenerate, usage } from './generation.js';
import type { DecoderJob, Findings, StepProfile } from './job.js';
import { modelIn } from './models/folder.js';
import { errorAgainstReference, keptPositions } from './reference.js';
import { stepProfile } from './step-profile.js';

type Session = ort.InferenceSession;

/** Gives the passage's first `prompt` tokens at once and the others one by one, and keeps the logits that are compared. */
async function replay(session: Session, job: DecoderJob, prompt: number) {
  const { decoder, passage } = job;
  const [ids, kept] = [seededIds(decoder, passage.length), keptPositions(passage)];
  const conversation = new Conversation(session, decoder, passage.past);
  const results = new Map<number, [logits: ort.Tensor, start: number]>();
  const times: number[] = [];
  let last = performance.now();
  for (let [start, end] = [0, prompt]; end <= ids.length; start = end++) {
    const logits = await conversation.step(ids.slice(start, end));
    // A tensor may bring its elements to the host only when they are asked for.
    await logits.getData();
    for (const at of kept) if (at >= start && at < end) results.set(at, [logits, start]);
    const now = performance.now();
    times.push(now - last);
    last = now;
  }
  const atEnd = usage();
  conversation.close();
  const error = errorAgainstReference(job, (at) => {
    const [logits, start] = results.get(at) as [ort.Tensor, number];
    return rowOf(logits, at - start);
  });
  return { ...atEnd, times, error };
}

/** Takes the generated tokens again as a prompt, whose logits must agree with the choices. */
async function choiceProblems(session: Session, job: DecoderJob, { ids, times }: Generated): Promise<string[]> {
  const conversation = new Conversation(session, job.decoder);
  const start = ids.length - times.length - 1;
  await conversation.skim(ids.slice(0, start));
  const logits = await conversation.step(ids.slice(start, -1));
  conversation.close();
  const problems = keptPositions({ past: 0, length: times.length }).flatMap((at) =>
    greedyProblem(rowOf(logits, at), ids[start + at + 1], start + at + 1, TOLERANCES.fp16),
  );
  return problems.slice(0, 1);
}

async function profileOf(session: Session, job: DecoderJob, past: number, length: number): Promise<StepProfile[]> {
  if (!job.profile) return [];
  const conversation = new Conversation(session, job.decoder);
  if (past > 0) await conversation.skim(seededIds(job.decoder, past));
  const what = length === 1 ? `A token after ${past}` : `A prompt of ${length}, with all its logits`;
  return [await stepProfile(what, session, conversation.feedsFor(seededIds(job.decoder, length)))];
}

export async function sessionWork(job: DecoderJob): Promise<Findings> {
  const { result: session, milliseconds: loaded } = await timed(() =>
    ort.InferenceSession.create(modelIn(job.folder, job.decoder), forTransformers()),
  );
  try {
    const findings = await replay(session, job, job.prompt);
    const profiles = await profileOf(session, job, job.prompt, 1);
    return { ...findings, loaded, profiles, problems: placementProblems(session) };
  } finally {
    await session.release();
  }
}

type Generate = (prompt: number, tokens: number) => Promise<Generated>;
type Use = (generate: Generate, session: Session) => Promise<Omit<Findings, 'loaded'>>;

async function withModel({ folder, decoder }: DecoderJob, use: Use): Promise<Findings> {
  const { AutoModelForCausalLM, Tensor } = await loadTransformers();
  const { result: model, milliseconds: loaded } = await timed(() =>
    AutoModelForCausalLM.from_pretrained(folder, { dtype: decoder.form, session_options: forTransformers() }),
  );
  accelerate(model);
  const generate: Generate = (prompt, tokens) => {
    const input_ids = new Tensor('int64', seededIds(decoder, prompt), [1, prompt]);
    const attention_mask = new Tensor('int64', new BigInt64Array(prompt).fill(1n), [1, prompt]);
    return timedGenerate(model, { input_ids, attention_mask }, tokens);
  };
  try {
    const session: Session = model.sessions.model;
    const { problems = [], ...findings } = await use(generate, session);
    return { ...findings, loaded, problems: [...problems, ...loopProblems(model), ...placementProblems(session)] };
  } finally {
    await model.dispose();
  }
}

/** How many of a passage's tokens are given one by one when `generate` was timed. */
const CHECKED_TOKENS = 4;

export const generateWork = (job: DecoderJob): Promise<Findings> =>
  withModel(job, async (generate, session) => {
    const generated = await generate(job.prompt, job.tokens);
    const { times, memory, programsCompiled } = generated;
    const { error } = await replay(session, job, Math.max(1, job.passage.length - CHECKED_TOKENS));
    const problems = await choiceProblems(session, job, generated);
    return { times, memory, programsCompiled, error, problems, profiles: await profileOf(session, job, job.prompt, 1) };
  });

export const promptsWork = (job: DecoderJob): Promise<Findings> =>
  withModel(job, async (generate, session) => {
    await generate(job.prompt, job.tokens);
    const results: Generated[] = [];
    for (const length of job.lengths) results.push(await generate(length, 1));
    const atEnd = usage();
    const { error } = await replay(session, job, job.passage.length);
    const problems: string[] = [];
    for (const result of results) problems.push(...(await choiceProblems(session, job, result)));
    const profiles = await profileOf(session, job, 0, Math.max(...job.lengths));
    return { ...atEnd, times: results.map(({ times }) => times[0]), error, problems, profiles };
  });
