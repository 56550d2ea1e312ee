// Measures a model's inference through one frontend.

import type { Reference } from '../baselines/cpu-provider.js';
import { type Attempt, peersFrom } from '../baselines/other-backends.js';
import { FRONTENDS, type FrontendName, type Runner, type Span } from '../frontends/frontend.js';
import { rowsOf } from '../models/images.js';
import { ranked, relativeError } from '../parity.js';
import { longestStall, type Repeats, repeat, timingOf } from '../timing.js';
import type { Case, Context, HostTime, Measurement } from './case.js';
import type { LabelledWorkload, Workloads } from './workloads.js';

export interface Inference {
  readonly frontend: FrontendName;
  readonly span: Span;
  /** One image takes milliseconds, even on the slowest path. */
  readonly small?: boolean;
  /** Whether to measure the longest stall of the event loop. */
  readonly stalls?: boolean;
}

export interface InferenceMeasurement extends Measurement {
  /** Of the first image. */
  readonly logits: Float32Array;
  /** Against the frontend's own host alone, on the first image. */
  readonly hostError: number;
}

/**
 * V8 takes hundreds of calls to optimise a host's code, and the times are of the steady state. peers.py does the same.
 */
const SETTLING: Repeats = { warm: 0, least: 5, most: 300, budget: 1000 };
const ON_GPU: Repeats = { warm: 0, least: 30, most: 50, budget: 1000 };
const ON_REFERENCE_DEVICE: Repeats = { warm: 1, least: 3, most: 3, budget: 0 };
const STALL_RUNS: Repeats = { warm: 0, least: 3, most: 20, budget: 300 };

const TFJS_PEERS_NOTE =
  "tfjs wasm and tfjs-node are timed from host to host, and Sinter's error against each must be within the " +
  'tolerance. wasm runs one image, and its time is scaled to the batch.';

const usesTfjsCpu = ({ frontend, small }: Inference, { hostTimes }: Context): boolean =>
  frontend === 'tfjs' && (hostTimes === 'all' || (hostTimes === 'quick' && small === true));

export async function prepareInference(
  inference: Inference,
  workload: LabelledWorkload,
  context: Context,
): Promise<void> {
  const { baselines } = context;
  await Promise.all([usesTfjsCpu(inference, context) && baselines.tfjsCpu(workload), baselines.reference(workload)]);
}

interface Runs extends Pick<Measurement, 'time' | 'stall'> {
  /** The logits of each batch that was run. */
  readonly results: readonly Float32Array[];
}

async function runOnce(runner: Runner): Promise<Runs> {
  const time = timingOf([await runner.run(0)]);
  return { time, results: [await runner.logits()] };
}

/** The results come after the timing, so they are those of the tuned and replayed program. */
async function runWarm(runner: Runner, batches: number, onGpu: boolean, stalls = false): Promise<Runs> {
  await runner.warmup();
  const run = (turn: number): Promise<number> => runner.run(turn % batches);
  if (onGpu) await repeat(run, SETTLING);
  const time = await repeat(run, onGpu ? ON_GPU : ON_REFERENCE_DEVICE);
  const stall = stalls ? await longestStall(run, STALL_RUNS) : undefined;
  const results: Float32Array[] = [];
  for (let batch = 0; batch < batches; batch++) {
    await runner.run(batch);
    results.push(await runner.logits());
  }
  return { time, stall, results };
}

function worstError(
  results: readonly Float32Array[],
  { model, batches }: LabelledWorkload,
  reference: Reference,
): number {
  const shape = [batches[0].shape[0], model.architecture.classes];
  const errors = results.map((data, batch) => {
    if (data.length !== shape[0] * shape[1]) throw new Error(`${data.length} logits came back, not [${shape}]`);
    return relativeError(rowsOf({ shape, data }, reference.rows).data, reference.logits[batch]);
  });
  return Math.max(...errors);
}

interface HostResult {
  readonly host?: HostTime;
  /** Of the first image, if the host is not the CPU provider. */
  readonly logits?: readonly number[];
  readonly notes: readonly string[];
}

async function hostResult(inference: Inference, workload: LabelledWorkload, context: Context): Promise<HostResult> {
  if (usesTfjsCpu(inference, context)) {
    const { time, logits, cached, measuredAt } = await context.baselines.tfjsCpu(workload);
    const when = cached ? `on this machine at ${measuredAt}` : 'in a worker, while the run was being prepared';
    const size = workload.batches[0].shape[0];
    const scaled = size > 1 ? "; a batch's time is that times its size" : '';
    const notes = [`tfjs's cpu backend was checked and timed on one image, ${when}${scaled}.`];
    return { host: { path: 'tfjs cpu backend', milliseconds: time.median * size }, logits, notes };
  }
  if (inference.frontend === 'tfjs' || context.hostTimes === 'none') return { notes: [] };
  const { time, stall } = await context.baselines.cpuProvider(workload);
  const path = 'ONNX Runtime CPU provider';
  return { host: { path, milliseconds: time.median, stall: inference.stalls ? stall : undefined }, notes: [] };
}

async function attemptsFor(
  { frontend, small }: Inference,
  workload: LabelledWorkload,
  context: Context,
): Promise<Attempt[]> {
  if (!context.timesPeers || small || frontend === 'tensor' || (frontend === 'onnxruntime' && !context.onGpu))
    return [];
  return context.baselines.peers(frontend, workload);
}

function checkClass(logits: Float32Array, { expected }: LabelledWorkload): string[] {
  const found = expected?.labels[ranked(logits)[0].index];
  return expected && found !== expected.label ? [`the top class is ${found}, not ${expected.label}`] : [];
}

export async function measureInference(
  inference: Inference,
  workload: LabelledWorkload,
  context: Context,
): Promise<InferenceMeasurement> {
  const reference = await context.baselines.reference(workload);
  const { host, logits: hostLogits, notes: hostNotes } = await hostResult(inference, workload, context);
  const attempts = await attemptsFor(inference, workload, context);
  const open = await FRONTENDS[inference.frontend]();
  const runner = await open(workload, inference.span);
  try {
    const once = !context.onGpu && !inference.small;
    const { time, stall, results } = once
      ? await runOnce(runner)
      : await runWarm(runner, workload.batches.length, context.onGpu, inference.stalls);

    const { classes } = workload.model.architecture;
    const logits = results[0].slice(0, classes);
    const hostError = relativeError(logits, hostLogits ?? reference.logits[0].subarray(0, classes));
    const { peers, notes: peerNotes } = peersFrom(attempts, [results[0]]);
    const notes = [...hostNotes, ...peerNotes];
    if (inference.frontend === 'tfjs' && peers.length > 0) notes.push(TFJS_PEERS_NOTE);
    if (once) notes.push('On the reference device a large model runs once, and its time includes compiling.');
    if (reference.rows.length < workload.batches[0].shape[0]) {
      notes.push(
        `The error is taken on ${reference.rows.length} evenly spaced rows of each of ${results.length} batches.`,
      );
    }
    // ONNX Runtime's GPU providers round too, so they are no reference.
    const peerErrors = inference.frontend === 'tfjs' ? peers.map(({ error = 0 }) => error) : [];
    const error = Math.max(worstError(results, workload, reference), hostError, ...peerErrors);
    const steps = context.profile ? runner.profile() : undefined;
    const problems = checkClass(logits, workload);
    return { error, time, stall, host, peers, problems, notes, steps, logits, hostError };
  } finally {
    await runner.dispose();
  }
}

interface InferenceCase extends Inference, Omit<Case, 'prepare' | 'measure' | 'name'> {
  /** The start of the case's name, which the frontend and the precision complete. */
  readonly subject: string;
  readonly workload: (workloads: Workloads) => LabelledWorkload | Promise<LabelledWorkload>;
}

export function inferenceCase(row: InferenceCase): Case {
  const { subject, frontend, precision, needsGpu, peer, goal, workload } = row;
  return {
    name: `${subject}-${frontend}-${precision}`,
    precision,
    needsGpu,
    peer,
    goal,
    prepare: async (context) => prepareInference(row, await workload(context.workloads), context),
    async measure(context) {
      const {
        logits: _,
        hostError: __,
        ...measurement
      } = await measureInference(row, await workload(context.workloads), context);
      return measurement;
    },
  };
}
