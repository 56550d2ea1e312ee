import {
  type Assumption,
  advanceBackground,
  Background,
  type Binding,
  bytesPer,
  type Coroutine,
  complete,
  encode,
  type Generalised,
  type Graph,
  isOutOfMemory,
  Lru,
  messageOf,
  type Numbers,
  Pattern,
  type Policy,
  SinterError,
  together,
  type Update,
} from '@sinter/core';
import { Storage } from '../storage/storage.js';
import { Plan, type PlanContext, type RunOptions } from './plan.js';
import { WeightAssumptions } from './weight-assumptions.js';

/** A graph that is ready for the compiler. */
export interface TracedGraph {
  /** Its parameters are a call's inputs, then `captured`, then `scalars`. */
  readonly graph: Graph;
  readonly updates: readonly Update[];
  /** Weights that belong to the program. It has a reference to each, which it releases. */
  readonly captured?: readonly Storage[];
  readonly scalars?: Generalised['scalars'];
}

/** A graph at the sizes of one call. */
export interface Call<Traced extends TracedGraph> {
  /** Equal for calls with equal `numbers`. */
  readonly key: string;
  readonly numbers: Numbers;
  /** Says that other numbers will come, so that even the first program is general. */
  readonly isOpen?: boolean;
  /** Says that `trace` cannot be called later, so that these numbers never get an exact program in the background. */
  readonly isTransient?: boolean;
  /** Gives the graph for exactly these numbers or, by filling in `pattern`, for others too. It may be called later. */
  trace(pattern?: Pattern): Coroutine<Traced>;
}

export interface LoadedProgram<Traced> {
  readonly plan: Plan;
  readonly traced: Omit<Traced, 'graph'>;
  /** A general program has one. */
  readonly pattern?: Pattern;
}

/** The program for a call, and the call's sizes if it is a general one. */
export interface Served<Traced> extends LoadedProgram<Traced> {
  readonly binding?: Binding;
}

const MAX_EXACT = 32;
const MAX_GENERAL = 16;
const MAX_SAMPLES = 8;
/** Numbers get an exact program at this run, if they have stayed among the recent ones, as the program will have to. */
const HOT_AT = 16;
/** After so many general programs that could not be made, or served one call only, none is tried. */
const MAX_FAILURES = 4;
/** A warning is given when callers have had to wait for this many programs. */
const WARN_AT = 16;

/** Other engines would round otherwise, so under these settings every call has an exact program. */
const needsExact = ({ deterministic, algorithm }: Policy): string | undefined =>
  deterministic ? '`deterministic` is set' : typeof algorithm === 'string' ? undefined : '`algorithm` names an engine';

function dispose({ plan, traced }: LoadedProgram<TracedGraph>): void {
  plan.dispose();
  for (const storage of traced.captured ?? []) storage.release();
}

/**
 * The programs of one graph: general ones, each for all the sizes that pass its guards, and exact ones, which are tuned
 * for a shape that is hot or has been warmed up.
 */
export class GraphPrograms<Traced extends TracedGraph> {
  private readonly exact = new Lru<string, LoadedProgram<Traced>>(MAX_EXACT, dispose);
  /** The newest comes first. */
  private readonly general: LoadedProgram<Traced>[] = [];
  private readonly matches = new WeakMap<Call<Traced>, Served<Traced>>();
  private readonly heat = new Lru<string, number>(MAX_EXACT);
  /** The numbers of calls that no program could serve. */
  private samples: Numbers[] = [];
  private readonly assumptions: WeightAssumptions;
  private compiling: Background<unknown> | undefined;
  private promoting: Background<void> | undefined;
  private compiled = 0;
  private failures = 0;
  /** Why the latest call needed a program of its own. */
  private reason = 'its sizes keep changing';

  /** `label` names the graph in a warning. */
  constructor(
    private readonly context: PlanContext,
    private readonly policy: Policy,
    private readonly label: string,
  ) {
    this.assumptions = new WeightAssumptions(context.verdicts, policy);
  }

  /** A program that can run now. With `exactOnly`, and during a warm-up, a general one does not count. */
  find(call: Call<Traced>, exactOnly = false): Served<Traced> | undefined {
    const exact = this.exact.get(call.key);
    if (exact || exactOnly || this.context.warmups > 0) return exact;
    const known = this.matches.get(call);
    if (known && this.general.some(({ plan }) => plan === known.plan)) return known;
    for (const [age, program] of this.general.entries()) {
      const binding = (program.pattern as Pattern).match(call.numbers);
      if (typeof binding !== 'string') {
        this.matches.set(call, { ...program, binding });
        return this.matches.get(call);
      }
      if (age === 0) this.reason = binding;
    }
    return undefined;
  }

  /** As `find`, blocking to compile one if there is none. */
  obtain(call: Call<Traced>, exactOnly = false): Served<Traced> {
    return this.find(call, exactOnly) ?? complete(this.compile(call, exactOnly));
  }

  /**
   * Gives `use` the program for a call, blocking to compile one if need be. If a general one finds no room, it gets an
   * exact one, which can make do with less.
   */
  withProgram<Result>(call: Call<Traced>, use: (served: Served<Traced>) => Result): Result {
    const served = this.obtain(call);
    try {
      return use(served);
    } catch (error) {
      if (!served.binding || !isOutOfMemory(error)) throw error;
      return use(this.obtain(call, true));
    }
  }

  /** Compiles a program for the call, with the event loop free. `find` may still fail, if another has replaced it. */
  async prepare(call: Call<Traced>, exactOnly = false): Promise<void> {
    // What is being compiled for another call will often serve this one too. Its failure is that call's.
    while (this.compiling && !this.compiling.done) await this.compiling.result().catch(() => {});
    if (this.find(call, exactOnly)) return;
    this.compiling = new Background(this.compile(call, exactOnly));
    await this.compiling.result();
  }

  /** Queues a run. Numbers that keep coming get an exact program, which is made and tuned in the background. */
  run(call: Call<Traced>, served: Served<Traced>, inputs: readonly Storage[], options: RunOptions = {}): Storage[] {
    const { plan, traced, binding } = served;
    const all = traced.captured?.length ? [...inputs, ...traced.captured] : inputs;
    if (!this.assumptions.admit(plan.assumptions, all)) {
      this.dropPrograms();
      return this.run(call, this.obtain(call), inputs, options);
    }
    const results = binding
      ? this.runGeneral(call, served, all, options)
      : plan.run(all, { isDonated: options.isDonated });
    advanceBackground(plan.milliseconds);
    return results;
  }

  /** As `Plan.openLoop`, in place of a run. */
  openLoop({ plan, traced }: Served<Traced>, inputs: readonly Storage[], varying: readonly number[]) {
    const all = [...inputs, ...(traced.captured ?? [])];
    const isReady = !traced.scalars?.length && this.assumptions.admit(plan.assumptions, all);
    return isReady ? plan.openLoop(all, varying) : undefined;
  }

  private runGeneral(
    call: Call<Traced>,
    served: Served<Traced>,
    inputs: readonly Storage[],
    options: RunOptions,
  ): Storage[] {
    const { plan, traced, binding } = served as Required<Served<Traced>>;
    const scalars = (traced.scalars ?? []).map(({ value, dtype }) => {
      const storage = new Storage(this.context.device, bytesPer(dtype));
      storage.host = encode([binding.of(value)], dtype);
      return storage;
    });
    const results = plan.run([...inputs, ...scalars], { ...options, binding });
    const runs = this.heat.set(call.key, (this.heat.get(call.key) ?? 0) + 1);
    if (runs >= HOT_AT && !call.isTransient && (this.promoting?.done ?? true)) {
      // Should that fail, the general program goes on serving these numbers.
      this.heat.set(call.key, -Infinity);
      this.promoting = new Background(this.promote(call, inputs), (error) => this.warnOfFailure(error));
    }
    return results;
  }

  /** How often a general program has lately served a call's numbers. */
  recentRunsOf({ key }: Call<Traced>): number {
    return this.heat.get(key) ?? 0;
  }

  /**
   * Starts on programs for calls that are only guesses at those to come. If a guess is invalid, or is far off,
   * nothing is lost but time that nobody waited for.
   */
  anticipate(...calls: readonly Call<Traced>[]): void {
    this.compiling ??= new Background(together(calls.map((call) => this.compileGuess(call))));
  }

  dispose(): void {
    this.compiling?.cancel();
    this.promoting?.cancel();
    this.dropPrograms();
  }

  private dropPrograms(): void {
    this.samples = [];
    this.exact.clear();
    this.general.splice(0).forEach(dispose);
  }

  private *compile(call: Call<Traced>, exactOnly: boolean): Coroutine<Served<Traced>> {
    const isWarmup = exactOnly || this.context.warmups > 0;
    const earlier = this.samples.filter(({ length }) => length === call.numbers.length);
    this.samples = [...earlier.slice(1 - MAX_SAMPLES), call.numbers];
    const barred = needsExact(this.policy);
    if (barred) this.reason = barred;
    const mayGeneralise = !isWarmup && !barred && (call.isOpen || earlier.length > 0);
    const general =
      mayGeneralise && this.failures < MAX_FAILURES ? yield* this.compileGeneral(call, this.samples) : undefined;
    const served = general ?? (yield* this.load(yield* call.trace()));
    if (general) {
      if (this.general.unshift(general) > MAX_GENERAL) dispose(this.general.pop() as LoadedProgram<Traced>);
    } else {
      if (mayGeneralise) served.plan.pins = [this.reason];
      this.exact.set(call.key, served);
    }
    if (!isWarmup && !barred && ++this.compiled === WARN_AT) this.warnOfRecompiling();
    return served;
  }

  private *compileGuess(call: Call<Traced>): Coroutine<void> {
    if (!call.isOpen) return void this.exact.set(call.key, yield* this.load(yield* call.trace()));
    const general = needsExact(this.policy) ? undefined : yield* this.compileGeneral(call, [call.numbers], true);
    if (general) this.general.push(general);
    this.failures = 0;
  }

  /** It gives nothing if only an exact program can be had, and notes why. A guessed size is not worth pinning. */
  private *compileGeneral(
    call: Call<Traced>,
    samples: readonly Numbers[],
    isGuess = false,
  ): Coroutine<Served<Traced> | undefined> {
    const pattern = new Pattern(samples);
    const pins = (): string[] => [...new Set(pattern.env.pins.map(({ dim, origin }) => `${origin} pins ${dim}`))];
    try {
      const traced = yield* call.trace(pattern);
      const binding = pattern.match(call.numbers);
      if (pattern.isGeneral && !(isGuess && pattern.env.pins.length > 0) && typeof binding !== 'string') {
        const program = yield* this.load(traced, binding);
        program.plan.pins = pins();
        return { ...program, pattern, binding };
      }
      for (const storage of traced.captured ?? []) storage.release();
      this.reason = pins().join('; ') || (typeof binding === 'string' ? binding : 'its ops leave no size free');
    } catch (error) {
      // If the call itself is at fault, the exact program's error says so in plain numbers.
      this.reason = `it has no general form: ${messageOf(error)}`;
      if (error instanceof SinterError && error.code === 'INVALID_ARGUMENT') return undefined;
    }
    this.failures++;
    return undefined;
  }

  private *load({ graph, ...traced }: Traced, binding?: Binding, inputs: readonly Storage[] = []) {
    const { captured = [], scalars = [], updates } = traced;
    const count = graph.parameters.length - captured.length - scalars.length;
    const known = [...Array.from({ length: count }, (_, i) => inputs[i]), ...captured];
    const isKnown = ({ inputs: places }: Assumption): boolean => places.every((place) => known[place]);
    const options = { policy: this.policy, updates, refused: this.assumptions, example: binding, inputs: known };
    let [plan, isLoaded]: [Plan | undefined, boolean] = [undefined, false];
    try {
      do {
        plan?.dispose();
        plan = undefined;
        plan = yield* Plan.load(this.context, graph, options);
      } while (plan.assumptions.every(isKnown) && !(yield* this.assumptions.hold(plan.assumptions, known)));
      isLoaded = true;
      return { plan, traced };
    } finally {
      if (!isLoaded) {
        plan?.dispose();
        for (const storage of captured) storage.release();
      }
    }
  }

  private *promote(call: Call<Traced>, inputs: readonly Storage[]): Coroutine<void> {
    let program: LoadedProgram<Traced> | undefined = yield* this.load(yield* call.trace(), undefined, inputs);
    this.context.hot++;
    try {
      yield* program.plan.tune();
      if (!this.exact.has(call.key)) program = void this.exact.set(call.key, program);
      this.heat.delete(call.key);
    } finally {
      if (program) dispose(program);
    }
  }

  private warnOfRecompiling(): void {
    const pins = this.general[0]?.plan.pins ?? [];
    const why = pins.length > 0 ? pins.join('; ') : this.reason;
    this.context.warnOnce(
      `${this.label} has been compiled ${WARN_AT} times for new sizes, because ${why}. Keep those sizes to a few values.`,
      'SINTER_RECOMPILING',
    );
  }

  private warnOfFailure(error: unknown): void {
    if (isOutOfMemory(error)) return;
    const warning = `${this.label} stays on its general program, as one for a hot shape failed: ${messageOf(error)}`;
    this.context.warnOnce(warning, 'SINTER_NO_TUNING');
  }
}
