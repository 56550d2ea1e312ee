import { type PeerSource, WAYS } from './baselines/peers.js';
import { isBenchmark } from './benchmarks/benchmark.js';
import type { Case, Context, PeerTime } from './cases/case.js';
import type { ChosenDevice } from './command.js';
import { Crew } from './crew/crew.js';
import { compared, type Outcome, runCase, skipped, thrown } from './outcome.js';

export interface SuiteOptions {
  readonly device: ChosenDevice;
  readonly context: Context;
  readonly peers?: PeerSource;
  /** How many processes load and tune the benchmarks. With 1, each is loaded here when its turn comes. */
  readonly jobs: number;
  /** Runs the cases that need a GPU even without one. */
  readonly slow: boolean;
  /** Once everything is prepared, nothing is measured until this settles. */
  readonly whenPrepared?: () => Promise<void>;
  /** Hears of each case as it ends. */
  readonly onOutcome: (outcome: Outcome) => void;
  readonly say: (line: string) => void;
}

export interface SuiteResult {
  readonly outcomes: readonly Outcome[];
  /** PyTorch's description, or why it was not timed. Undefined if no case wanted it. */
  readonly peer?: string;
}

async function timePeers({ peer }: Case, peers: PeerSource): Promise<PeerTime[]> {
  if (!peer) return [];
  const times: PeerTime[] = [];
  for (const way of [...(peer.also ?? []), peer.way]) {
    times.push({ name: WAYS[way], ...(await peers.time(peer.case, way)) });
  }
  return times;
}

/** The card's peak is measured once, here, whichever process ran the case. */
function withPeak(outcome: Outcome, { runtime }: ChosenDevice): Outcome {
  const { rate, precision } = outcome;
  if (!rate) return outcome;
  const { gigabytesPerSecond, teraflops } = runtime.peak();
  return { ...outcome, rate: { ...rate, peak: rate.unit === 'GB/s' ? gigabytesPerSecond : teraflops[precision] } };
}

/**
 * Prepares every case side by side, then measures one at a time on a quiet machine, each followed by its peers. A twin
 * must come before the cases that name it.
 */
export async function runSuite(cases: readonly Case[], options: SuiteOptions): Promise<SuiteResult> {
  const { device, context, peers, jobs, say } = options;
  const outcomes = new Map<string, Outcome>();
  for (const row of cases) {
    if (row.needsGpu && device.noGpu && !options.slow) outcomes.set(row.name, skipped(row, 'it needs a GPU'));
  }
  const runnable = cases.filter(({ name }) => !outcomes.has(name));
  const wanted = context.onGpu ? runnable.flatMap(({ peer }) => peer ?? []) : [];
  const benchmarks = runnable.filter(isBenchmark);
  const { workloads: _, baselines: __, ...choices } = context;
  const crewSize = Math.min(jobs, benchmarks.length);
  const crew = crewSize > 1 ? new Crew(crewSize, choices) : undefined;

  async function prepare(row: Case): Promise<void> {
    await row.prepare(context).catch((error) => outcomes.set(row.name, thrown(row, error)));
  }

  try {
    say('Preparing models, references and peers');
    const prepared = new Map(runnable.map((row) => [row, prepare(row)]));
    const isReady = async (row: Case): Promise<boolean> => {
      await prepared.get(row);
      return !outcomes.has(row.name);
    };
    const [greeting] = await Promise.all([
      wanted.length > 0 ? peers?.prepare(wanted) : undefined,
      crew?.load(benchmarks, isReady),
      ...prepared.values(),
    ]);
    await options.whenPrepared?.();
    if (crew) say('Tuning');
    await crew?.tune();

    say('Measuring');
    for (const row of cases) {
      const measured =
        outcomes.get(row.name) ??
        (await crew?.measure(row.name)) ??
        (await runCase(row, { ...context, peers }, device.runtime));
      const times =
        peers && greeting?.description && measured.time && !measured.language ? await timePeers(row, peers) : [];
      const outcome = compared(withPeak(measured, device), row, times, outcomes.get(row.twin ?? ''));
      outcomes.set(row.name, outcome);
      options.onOutcome(outcome);
    }
    const peer = greeting && (greeting.description ?? `not timed: ${greeting.error}`);
    return { outcomes: cases.map(({ name }) => outcomes.get(name) as Outcome), peer };
  } finally {
    crew?.close();
    peers?.close();
  }
}
