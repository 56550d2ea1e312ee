import { Peers, type PeerTime } from './baselines/peers.js';
import type { Case, Context } from './cases/case.js';
import type { ChosenDevice } from './command.js';
import { compared, type Outcome, runCase, skipped, thrown } from './outcome.js';

export interface SuiteOptions {
  readonly device: ChosenDevice;
  readonly context: Context;
  readonly peers: boolean;
  /** Runs the cases that need a GPU even without one. */
  readonly slow: boolean;
  /** Hears of each case as it ends, before the peers are timed. */
  readonly onOutcome: (outcome: Outcome) => void;
  readonly say: (line: string) => void;
}

export interface SuiteResult {
  readonly outcomes: readonly Outcome[];
  /** PyTorch's description, or why it was not timed. Undefined if no case wanted it. */
  readonly peer?: string;
}

/** Prepares every case side by side, then measures one at a time on a quiet machine, and then times the peers. */
export async function runSuite(cases: readonly Case[], options: SuiteOptions): Promise<SuiteResult> {
  const { device, context, say } = options;
  const outcomes = new Map<Case, Outcome>();
  for (const row of cases) {
    if (row.needsGpu && device.noGpu && !options.slow) outcomes.set(row, skipped(row, 'it needs a GPU'));
  }
  const runnable = cases.filter((row) => !outcomes.has(row));
  const wanted = options.peers && context.onGpu ? runnable.flatMap(({ peer }) => peer ?? []) : [];
  const peers = wanted.length > 0 ? new Peers() : undefined;
  try {
    say(`Preparing models and references${peers ? ", and warming torch.compile's cache" : ''}`);
    const [greeting] = await Promise.all([
      peers?.prepare(wanted),
      ...runnable.map((row) => row.prepare(context).catch((error) => outcomes.set(row, thrown(row, error)))),
    ]);

    for (const row of cases) {
      const outcome = outcomes.get(row) ?? (await runCase(row, context, device.runtime));
      outcomes.set(row, outcome);
      options.onOutcome(outcome);
    }

    const results: Outcome[] = [];
    for (const row of cases) {
      const outcome = outcomes.get(row) as Outcome;
      let peerTime: PeerTime | undefined;
      if (peers && greeting?.description && row.peer && outcome.time) {
        say(`Timing PyTorch: ${row.peer.case}, ${row.peer.way}`);
        peerTime = await peers.time(row.peer);
      }
      results.push(compared(outcome, row, peerTime));
    }
    return { outcomes: results, peer: greeting && (greeting.description ?? `not timed: ${greeting.error}`) };
  } finally {
    peers?.close();
  }
}
