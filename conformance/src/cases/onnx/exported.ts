// A model exported from PyTorch, from x to y, against the CPU provider.

import type { Precision } from '@sinter/core';
import { fromShared, warmup } from '@sinter/onnxruntime';
import * as sn from '@sinter/tensor';
import * as ort from 'onnxruntime-node';
import type { Span } from '../../frontends/frontend.js';
import { type ExportName, exported } from '../../models/exported.js';
import { relativeError } from '../../parity.js';
import { type Repeats, repeat, type Timing } from '../../timing.js';
import type { Case, Context, Measurement } from '../case.js';
import { CPU_PROVIDER, onCpuProvider, once, onSinter, stepsOf, timeOf, tinyNotes } from './sessions.js';

/** Runs take distinct inputs in turn, so that a stale input or result cannot pass. */
const SEEDS = [1, 2];

/** Enough runs for a program to be replayed as a CUDA graph, and too few for it to be tuned. */
const BRIEF: Repeats = { warm: 3, least: 3, most: 3, budget: 0 };
const SETTLING: Repeats = { warm: 0, least: 5, most: 300, budget: 1000 };
const STEADY: Repeats = { warm: 0, least: 30, most: 50, budget: 500 };
const ON_HOST: Repeats = { warm: 1, least: 2, most: 20, budget: 1000 };

interface Loaded {
  readonly model: string;
  readonly inputs: readonly ort.Tensor[];
  readonly expected: readonly Float32Array[];
}

/** A model and its inputs, with the CPU provider's results and time, each taken once. */
export interface Subject {
  load(context: Context): Promise<Loaded>;
  hostTime(context: Context): Promise<Timing>;
}

export function subjectOf(name: ExportName, inputOf: (seed: number, tiny: boolean) => ort.Tensor): Subject {
  const load = once(async ({ onGpu }) => {
    const { model } = await exported(name, !onGpu);
    const inputs = SEEDS.map((seed) => inputOf(seed, !onGpu));
    const results = await onCpuProvider(model, (session) => Promise.all(inputs.map((x) => session.run({ x }))));
    return { model, inputs, expected: results.map(({ y }) => y.data as Float32Array) };
  });
  const hostTime = once(async (context) => {
    const { model, inputs } = await load(context);
    return onCpuProvider(model, (session) =>
      repeat((turn) => timeOf(() => session.run({ x: inputs[turn % inputs.length] })), ON_HOST),
    );
  });
  return { load, hostTime };
}

function uploaded({ data, dims }: ort.Tensor): ort.Tensor {
  const x = sn.tensor(data as sn.TensorData, dims);
  const shared = fromShared(ort, sn.share(x));
  x.dispose();
  return shared;
}

interface Row extends Pick<Case, 'peer' | 'goal'> {
  readonly label: string;
  readonly subject: Subject;
  readonly precision: Precision;
  readonly span: Span;
}

async function measure(row: Row, session: ort.InferenceSession, context: Context): Promise<Measurement> {
  const { inputs, expected } = await row.subject.load(context);
  const stays = row.span === 'on the device';
  const feeds = stays ? inputs.map(uploaded) : inputs;
  const run = (turn: number): Promise<number> =>
    timeOf(async () => {
      const { y } = await session.run({ x: feeds[turn % feeds.length] });
      if (stays) sn.synchronize();
      y.dispose();
    });
  try {
    const tuned = row.goal !== undefined && context.onGpu;
    if (tuned) {
      await warmup(session, { x: feeds[0] });
      await repeat(run, SETTLING);
    }
    const time = await repeat(run, tuned ? STEADY : BRIEF);
    const errors: number[] = [];
    for (const [i, x] of feeds.entries()) {
      const { y } = await session.run({ x });
      errors.push(relativeError((await y.getData(true)) as Float32Array, expected[i]));
    }
    const notes = [...tinyNotes(context), ...(row.goal ? [] : ['An exported model with no goal is timed untuned.'])];
    return { error: Math.max(...errors), time, notes, steps: stepsOf(session, context) };
  } finally {
    if (stays) for (const x of feeds) x.dispose();
  }
}

export function exportedCase(row: Row): Case {
  const { label, subject, precision, span, peer, goal } = row;
  return {
    name: `${label}-onnxruntime-${precision}`,
    precision,
    needsGpu: true,
    peer,
    goal,
    prepare: subject.load,
    async measure(context) {
      const { model } = await subject.load(context);
      const hostTime = goal?.against === 'host' && context.hostTimes !== 'none' && (await subject.hostTime(context));
      const host = hostTime ? { path: CPU_PROVIDER, milliseconds: hostTime.median } : undefined;
      const staying = span === 'on the device' ? /^y$/ : undefined;
      return { ...(await onSinter(model, (session) => measure(row, session, context), staying)), host };
    },
  };
}
