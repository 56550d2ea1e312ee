import { invalid, keyOf, kindOf, SinterError, type StepReport, type Value } from '@sinter/core';
import { type CompiledFunction, currentPolicy, type GraphFamily, type Runtime, withDevice } from '@sinter/runtime';
import { currentRuntime } from './device.js';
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
  readonly inputs: readonly Value[];
  readonly key: string;
}

/** The function as it was traced for one kind of call. */
interface Variant<Result> {
  readonly runtime: Runtime;
  readonly key: string;
  readonly program: CompiledFunction;
  /** What the trace returned. Its tensors are disposed, and only mark where results go. */
  readonly outline: Result;
  readonly state: FollowedState;
}

/** The variant that was used longest ago goes first. */
const MAX_VARIANTS = 32;

let policy: { readonly of: object; readonly key: string } | undefined;

function policyKey(): string {
  const current = currentPolicy();
  if (policy?.of !== current) policy = { of: current, key: keyOf(current) };
  return policy.key;
}

function callOf(args: readonly unknown[]): Call {
  const leaves: Tensor[] = [];
  const key = policyKey() + flattenTree(args, leaves);
  const inputs = leaves.map((leaf) => handleOf('compile', leaf).value);
  return { runtime: leaves[0]?.own.runtime ?? currentRuntime(), inputs, key };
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

class Variants<Args extends unknown[], Result> {
  /** The one that was used last comes first. */
  private known: Variant<Result>[] | undefined = [];
  /** Variants that differ only in their sizes share a program. */
  private readonly families = new Map<Runtime, GraphFamily>();

  /** Tracing needs the function, but keeping it here could keep the finaliser from ever running. */
  find(call: Call, fn: (...args: Args) => Result, args: Args): Variant<Result> {
    const known = this.open();
    const place = known.findIndex(
      ({ runtime, key, state }) => runtime === call.runtime && key === call.key && state.fits(),
    );
    if (place === 0) return known[0];
    const traced = (): Variant<Result> => trace(call, fn, args, this.familyOn(call.runtime, fn.name));
    known.unshift(place > 0 ? known.splice(place, 1)[0] : onDeviceOf(call, traced));
    if (known.length > MAX_VARIANTS) known.pop()?.program.dispose();
    return known[0];
  }

  open(): Variant<Result>[] {
    if (this.known) return this.known;
    throw new SinterError('DISPOSED', 'a compiled function was used after it was disposed');
  }

  dispose(): void {
    for (const { program } of this.known ?? []) program.dispose();
    for (const family of this.families.values()) family.dispose();
    this.known = undefined;
  }

  private familyOn(runtime: Runtime, name: string): GraphFamily {
    const family = this.families.get(runtime) ?? runtime.newFamily(`The compiled function ${name}`.trim());
    this.families.set(runtime, family);
    return family;
  }
}

function trace<Args extends unknown[], Result>(
  call: Call,
  fn: (...args: Args) => Result,
  args: Args,
  family: GraphFamily,
): Variant<Result> {
  const { runtime, inputs, key } = call;
  const traced = new Trace(runtime);
  let outline: Result | undefined;
  let program: CompiledFunction | undefined;
  try {
    scope(() => {
      program = runtime.compile(
        (placeholders, found) => {
          let next = 0;
          const given = mapArguments(args, () => new Tensor(runtime, runtime.hold(placeholders[next++])));
          outline = traced.follow(found, () => detach(fn(...given)));
          const results: Tensor[] = [];
          flattenTree(outline, results);
          return traced.withUpdates(results.map(({ own }) => own.value));
        },
        inputs,
        {},
        family,
      );
    });
    return { runtime, key, program: program as CompiledFunction, outline: outline as Result, state: traced.state() };
  } finally {
    traced.end();
  }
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
 * @example
 * const classify = sn.compile((x: sn.Tensor) => sn.softmax(sn.linear(x, weight, bias)));
 */
export function compile<Args extends unknown[], Result>(fn: (...args: Args) => Result): Compiled<Args, Result> {
  if (typeof fn !== 'function') invalid('compile', `it takes a function, not ${kindOf(fn)}`);
  // The methods may outlive the function, so the finaliser watches an object that all of them reach.
  const state = { variants: new Variants<Args, Result>() };
  finaliser.register(state, state.variants);

  function inline(args: Args): Result {
    state.variants.open();
    return scope(() => detach(fn(...mapArguments(args, (input) => alias('compile', input)))));
  }

  function run(...args: Args): Result {
    const call = callOf(args);
    if (isRecording(call)) return onDeviceOf(call, () => inline(args));
    const { program, outline, state: followed } = state.variants.find(call, fn, args);
    const results = program.run(followed.after(call.inputs));
    followed.commit(results);
    let next = 0;
    return mapTree(outline, () => new Tensor(call.runtime, results[next++]));
  }

  function variantFor(method: string, args: Args): [Variant<Result>, Call] {
    const call = callOf(args);
    if (isRecording(call)) invalid('compile', `${method} cannot be called while a function is traced`);
    return [state.variants.find(call, fn, args), call];
  }

  const dispose = (): void => state.variants.dispose();

  return Object.assign(run, {
    warmup(...args: Args): void {
      const [{ program, state: followed }, { runtime, inputs }] = variantFor('warmup', args);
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
    explain: (...args: Args): StepReport[] => variantFor('explain', args)[0].program.explain(),
    dispose,
    [Symbol.dispose]: dispose,
  });
}
