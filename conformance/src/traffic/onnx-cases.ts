// The traffic cases that go through ONNX Runtime.

import type { Case, Context, Measurement } from '../cases/case.js';
import { cpuProfilesOf } from '../new-process.js';
import * as figures from './figures.js';
import type { FeedKind, Job, OnnxWork, Plateau, Schedule, Trace } from './job.js';
import { withEmptyCaches } from './launch.js';
import { jobOf, measurementOf } from './measurement.js';
import { type ModelName, modelFile } from './model-files.js';
import { peerOf } from './peer.js';

const { GOALS } = figures;

interface Row {
  readonly model: ModelName;
  readonly feeds: FeedKind;
  readonly tolerance?: number;
  readonly hostOps?: readonly string[];
  /** What differs when the graph has noise for weights. */
  readonly refilled?: { readonly feeds: FeedKind; readonly tolerance: number };
}

type Measure = (name: string, job: Job<OnnxWork>, context: Context) => Promise<Measurement>;

function onnxCase(label: string, row: Row, schedule: Schedule, count: number, measure: Measure): Case {
  const { model, tolerance } = row;
  const name = `traffic-${label}-onnxruntime-tf32`;
  return {
    name,
    section: 'traffic',
    precision: 'tf32',
    tolerance,
    prepare: (context) => modelFile(model, context),
    async measure(context) {
      const refilled = context.workloads.assets.refillsGraphs ? row.refilled : undefined;
      const { feeds } = refilled ?? row;
      const work = { subject: 'onnx', model: await modelFile(model, context), feeds, provider: 'sinter' } as const;
      const measurement = await measure(name, jobOf(work, schedule, count, context), context);
      return refilled ? { ...measurement, tolerance: refilled.tolerance } : measurement;
    },
  };
}

/** Requests of changing shapes. `against` says whether the peer's time is for a new shape too, or for a warm one. */
export const changingCase = (row: Row & { readonly requests: number; readonly against: 'new' | 'warm' }): Case =>
  onnxCase(row.model, row, 'twice', row.requests, async (name, job, context) => {
    const [own, restarted] = await withEmptyCaches(async (launch) => [
      await launch(job, cpuProfilesOf(name, context)),
      await launch(
        { ...job, schedule: 'once', count: 1, profile: false },
        cpuProfilesOf(`${name}-warm-cache`, context),
      ),
    ]);
    const peer = await peerOf(name, { ...job, schedule: row.against === 'new' ? 'once' : 'each-until-warm' }, context);
    const found = [
      (row.against === 'new' ? figures.speedOverPeer : figures.newSizeOverWarmPeer)(own, peer),
      figures.stallUntilFirstResult(own),
      figures.stallUntilFirstResult(restarted, 'the same with a warm cache'),
      figures.stallAfterwards(own, GOALS.stallAfterwards),
      figures.largestExcess(own),
      figures.startOverPeer('empty', own, peer),
      figures.startOverPeer('warm', restarted, peer),
      figures.programs(own),
    ];
    return measurementOf(own, { figures: found, peer, others: [restarted], hostOps: row.hostOps });
  });

const HOT_MILLISECONDS = { full: 30_000, tiny: 50 };

/** Two inputs take turns, so that a stale result cannot pass. */
const HOT_INPUTS = 2;

function plateauIn({ plateau }: Trace): Plateau {
  if (!plateau) throw new Error('the process repeated no request');
  return plateau;
}

/** One shape that keeps coming, against its time after `warmup` in a process with caches of its own. */
export const hotCase = (row: Row): Case =>
  onnxCase(`hot-${row.model}`, row, 'hot', HOT_INPUTS, async (name, job, context) => {
    const warmed = await withEmptyCaches((launch) =>
      launch({ ...job, schedule: 'warmed', profile: false, checksParity: false }),
    );
    const target = GOALS.hotOverWarmed.value * plateauIn(warmed).milliseconds;
    const budget = Math.min(job.budget, HOT_MILLISECONDS[job.tiny ? 'tiny' : 'full']);
    const own = await withEmptyCaches((launch) => launch({ ...job, target, budget }, cpuProfilesOf(name, context)));
    const found = [
      figures.hotOverWarmed(plateauIn(own), plateauIn(warmed)),
      figures.stallUntilFirstResult(own),
      figures.stallAfterwards(own, GOALS.stallAfterwards),
      figures.largestHotExcess(plateauIn(own)),
      figures.programs(own),
    ];
    return measurementOf(own, { figures: found, others: [warmed] });
  });

/** The first result of a graph that is long or wide. */
export const longGraphCase = (row: Row): Case =>
  onnxCase(row.model, row, 'once', 1, async (name, job, context) => {
    const own = await withEmptyCaches((launch) => launch(job, cpuProfilesOf(name, context)));
    return measurementOf(own, { figures: [figures.longGraphStart(own), figures.stallUntilFirstResult(own)] });
  });
