import { complete, type Dims, invalid, keyOf, kindOf, SinterError, type StepReport, type Value } from '@sinter/core';
import {
  atOnce,
  type CompiledFunction,
  currentPolicy,
  type GraphFamily,
  type OpenFunction,
  type OpenTrace,
  type Runtime,
  type Traceable,
  type TracedGraph,
  withDevice,
} from '@sinter/runtime';
import { currentRuntime } from './device.js';
import { CacheArguments } from './language/cache-arguments.js';
import { scope } from './scope.js';
import { isTaping } from './tapes.js';
import { alias, handleOf, Tensor } from './tensor.js';
import { activeTrace, type FollowedState, Trace } from './trace.js';
import { flattenTree, mapTree } from './tree.js';
import { Variable } from './variable.js';

/** A function from `compile`. It borrows its arguments, and the caller owns its results. */
export interface Compiled<Args extends unknown[], Result> extends Disposable {
  (...args: Args): Result;
  /** Does all tracing, compiling and tuning for arguments like these now. It changes no variable. */
  warmup(...args: Args): void;
  /** Says what runs each step of the program for arguments like these. It changes no variable. */
  explain(...args: Args): StepReport[];
  /** Frees the programs, and lets go of the tensors that they use. The function cannot be called afterwards. */
  dispose(): void;
}

/** The arguments of one call, taken apart. */
interface Call {
  readonly runtime: Runtime;
  /** The tensors' values, and then the caches'. */
  readonly inputs: readonly Value[];
  readonly caches: CacheArguments;
  /** It leaves out the caches' lengths. */
  readonly key: string;
}

/** The function as it was traced for one kind of call. */
interface Variant<Result> {
  readonly runtime: Runtime;
  readonly key: string;
  readonly program: CompiledFunction;
  /** What the trace returned, with `RESULT` for each tensor. */
  readonly outline: Result;
  readonly state: FollowedState;
  /** The lengths of the caches that it was traced for. */
  readonly lengths: string;
  /** How many of the program's results go to each cache. */
  readonly cacheResults: readonly number[];
  /** A function that adds one position to its caches has this, which serves every length in place of `program`. */
  readonly decoding?: OpenFunction;
}

/** The variant that was used longest ago goes first. */
const MAX_VARIANTS = 32;

/** Marks where a result goes. The trace's own tensor would keep its whole graph alive. */
const RESULT: Tensor = Object.create(Tensor.prototype);

let policy: { readonly of: object; readonly key: string } | undefined;

function policyKey(): string {
  const current = currentPolicy();
  if (policy?.of !== current) policy = { of: current, key: keyOf(current) };
  return policy.key;
}

function callOf(args: readonly unknown[]): Call {
  const leaves: Tensor[] = [];
  const caches = new CacheArguments(args);
  const key = policyKey() + flattenTree(caches.others, leaves) + caches.key;
  const inputs = leaves.map((leaf) => handleOf('compile', leaf).value).concat(caches.values);
  return { runtime: leaves[0]?.own.runtime ?? caches.runtime ?? currentRuntime(), inputs, caches, key };
}

/** Inside other recorded work, a compiled function is only more ops. */
const isRecording = ({ runtime }: Call): boolean => runtime.tracing || activeTrace() !== undefined || isTaping();

/** Arguments with each tensor replaced. A variable stays itself, so that the function can assign to it. */
const mapArguments = <Args>(args: Args, replace: (tensor: Tensor) => Tensor): Args =>
  mapTree(args, (input) => (input instanceof Variable ? input : replace(input)));

/** A result whose tensors each have a lifetime of their own, and are no variables. */
function detach<Result>(result: Result): Result {
  flattenTree(result, []);
  return mapTree(result, (output) => alias('compile', output));
}

/** What the function makes from nothing, such as positions or noise, goes to the device of its arguments. */
const onDeviceOf = <Result>({ runtime }: Call, work: () => Result): Result =>
  runtime === currentRuntime() ? work() : withDevice(runtime.name, work);

function disposeOf({ program, decoding }: Variant<unknown>): void {
  program.dispose();
  decoding?.dispose();
}

const labelOf = (name: string): string => `The compiled function ${name}`.trim();

class Variants<Args extends unknown[], Result> {
  /** The one that was used last comes first. */
  private known: Variant<Result>[] | undefined = [];
  /** Variants that differ only in their sizes share a program. */
  private readonly families = new Map<Runtime, GraphFamily>();

  /** Tracing needs the function, but keeping it here could keep the finaliser from ever running. */
  find(call: Call, fn: (...args: Args) => Result): Variant<Result> {
    const known = this.open();
    call.caches.checkFinished();
    const place = known.findIndex(
      ({ runtime, key, state, lengths, decoding }) =>
        runtime === call.runtime &&
        key === call.key &&
        (decoding || lengths === call.caches.lengths.join()) &&
        state.fits(),
    );
    if (place === 0) return known[0];
    const traced = (): Variant<Result> => trace(call, fn, this.familyOn(call.runtime, fn.name));
    known.unshift(place > 0 ? known.splice(place, 1)[0] : onDeviceOf(call, traced));
    if (known.length > MAX_VARIANTS) disposeOf(known.pop() as Variant<Result>);
    return known[0];
  }

  open(): Variant<Result>[] {
    if (this.known) return this.known;
    throw new SinterError('DISPOSED', 'a compiled function was used after it was disposed');
  }

  dispose(): void {
    this.known?.forEach(disposeOf);
    for (const family of this.families.values()) family.dispose();
    this.known = undefined;
  }

  private familyOn(runtime: Runtime, name: string): GraphFamily {
    const family = this.families.get(runtime) ?? runtime.newFamily(labelOf(name));
    this.families.set(runtime, family);
    return family;
  }
}

/** Calls `fn` on placeholders, with caches of these lengths. `use` gives that work to the runtime. */
function follow<Args extends unknown[], Result, Made>(
  { runtime, caches }: Call,
  fn: (...args: Args) => Result,
  lengths: Dims,
  use: (work: Traceable) => Made,
) {
  const traced = new Trace(runtime);
  const tracers = caches.tracers();
  let outline: Result | undefined;
  let made: Made | undefined;
  const work: Traceable = (_, found) => {
    const given = mapArguments(caches.others, (input) => new Tensor(runtime, runtime.hold(found.add(input, 'input'))));
    const result = traced.follow(found, () => detach(fn(...(tracers.open(given, runtime, lengths, found) as Args))));
    const results: Value[] = [];
    outline = mapTree(result, ({ own }) => {
      results.push(own.value);
      return RESULT;
    });
    return traced.withUpdates([...results, ...tracers.results()]);
  };
  try {
    scope(() => {
      made = use(work);
    });
    return { made: made as Made, outline: outline as Result, state: traced.state(), ...tracers.summary() };
  } finally {
    traced.end();
    tracers.end();
  }
}

function trace<Args extends unknown[], Result>(
  call: Call,
  fn: (...args: Args) => Result,
  family: GraphFamily,
): Variant<Result> {
  const { runtime, key, caches } = call;
  const { made, isDecoding, ...found } = follow(call, fn, caches.lengths, (work) =>
    runtime.compile(work, [], {}, family),
  );
  const decoding = isDecoding ? runtime.newOpenFunction(labelOf(fn.name)) : undefined;
  return { ...found, runtime, key, program: made, lengths: caches.lengths.join(), decoding };
}

type Program = Pick<CompiledFunction, 'run' | 'warmup' | 'explain'>;

/** What serves this call of a variant. */
function programOf<Args extends unknown[], Result>(
  { program, decoding, state }: Variant<Result>,
  call: Call,
  fn: (...args: Args) => Result,
): Program {
  if (!decoding) return program;
  const { runtime, caches } = call;
  const graphOf = (work: Traceable): TracedGraph => complete(runtime.graphOf(atOnce(work)));
  const retrace: OpenTrace = (lengths) => {
    const again = onDeviceOf(call, () => follow(call, fn, lengths, graphOf));
    if (again.state.hasVariablesOf(state)) return again.made;
    for (const storage of again.made.captured ?? []) storage.release();
    return invalid('compile', 'the function used other variables when it was traced again; compile it anew');
  };
  return {
    run: (inputs) => decoding.run(caches.lengths, retrace, inputs),
    warmup: () => decoding.warmup(caches.lengths, retrace),
    explain: () => decoding.explain(caches.lengths, retrace),
  };
}

const finaliser = new FinalizationRegistry<{ dispose(): void }>((variants) => variants.dispose());

/**
 * Turns a function of tensors into one that runs as a single program and records nothing.
 *
 * `fn` is called once for each combination of shapes, dtypes, settings and device, with placeholders that cannot be read.
 * Calls that differ only in their sizes and numbers share one program, and a shape that keeps coming gets its own.
 * Arguments and results may be nested in arrays and plain objects. A number, string or boolean among the arguments is a
 * constant of the program, so pass a number that changes as a tensor. Tensors that `fn` closes over are weights: they
 * are taken as they are when it is traced, and are transformed only once.
 *
 * Variables that `fn` reads or assigns are followed from call to call, so a whole training step can be compiled. `fn`
 * is traced again for each state of what it consults among modules' modes, frozen parameters and `autocast`.
 *
 * An argument may be a `KVCache`, which the call extends. A step that adds one position is not traced for each length.
 *
 * @example
 * const classify = sn.compile((x: sn.Tensor) => sn.softmax(sn.linear(x, weight, bias)));
 */
export function compile<Args extends unknown[], Result>(fn: (...args: Args) => Result): Compiled<Args, Result> {
  if (typeof fn !== 'function') invalid('compile', `it takes a function, not ${kindOf(fn)}`);
  // The methods may outlive the function, so the finaliser watches an object that all of them reach.
  const state = { variants: new Variants<Args, Result>() };
  finaliser.register(state, state.variants);

  function inline({ caches }: Call): Result {
    state.variants.open();
    return scope(() =>
      detach(fn(...(caches.restore(mapArguments(caches.others, (input) => alias('compile', input))) as Args))),
    );
  }

  function run(...args: Args): Result {
    const call = callOf(args);
    if (isRecording(call)) return onDeviceOf(call, () => inline(call));
    const variant = state.variants.find(call, fn);
    const results = programOf(variant, call, fn).run(variant.state.after(call.inputs));
    variant.state.commit(results);
    let next = 0;
    const result = mapTree(variant.outline, () => new Tensor(call.runtime, results[next++]));
    call.caches.commit(call.runtime, results.slice(next), variant.cacheResults);
    return result;
  }

  function variantFor(method: string, args: Args): [Program, FollowedState, Call] {
    const call = callOf(args);
    if (isRecording(call)) invalid('compile', `${method} cannot be called while a function is traced`);
    const variant = state.variants.find(call, fn);
    return [programOf(variant, call, fn), variant.state, call];
  }

  const dispose = (): void => state.variants.dispose();

  return Object.assign(run, {
    warmup(...args: Args): void {
      const [program, followed, { runtime, inputs }] = variantFor('warmup', args);
      program.warmup();
      // Weights are transformed by the first run. A second handle keeps that run from overwriting any variable.
      const held = followed.after(inputs).map((input) => runtime.hold(input));
      try {
        for (const result of program.run(held)) runtime.release(result);
      } finally {
        for (const input of held) runtime.release(input);
      }
      runtime.synchronize();
    },
    explain: (...args: Args): StepReport[] => variantFor('explain', args)[0].explain(),
    dispose,
    [Symbol.dispose]: dispose,
  });
}
