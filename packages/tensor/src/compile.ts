import { invalid, Lru, SinterError, type StepReport, type Value } from '@sinter/core';
import { type CompiledFunction, type Runtime, settings } from '@sinter/runtime';
import { currentRuntime } from './device.js';
import { scope } from './scope.js';
import { alias, handleOf, kindOf, Tensor } from './tensor.js';
import { flattenTree, mapTree } from './tree.js';

/** A function from `compile`. It borrows its arguments, and the caller owns its results. */
export interface Compiled<Args extends unknown[], Result> extends Disposable {
  (...args: Args): Result;
  /** Does all tracing, compiling and tuning for arguments like these now, so that the first real call is fast. */
  warmup(...args: Args): void;
  /** Says what runs each step of the program for arguments like these. */
  explain(...args: Args): StepReport[];
  /** Frees the programs, and lets go of the tensors that they use. The function cannot be called afterwards. */
  dispose(): void;
}

/** The function as it was traced for one kind of arguments. */
interface Variant<Result> {
  readonly program: CompiledFunction;
  /** What the trace returned. Its tensors are disposed, and only mark where results go. */
  readonly outline: Result;
}

/** The arguments of one call, taken apart. */
interface Call {
  readonly runtime: Runtime;
  readonly inputs: readonly Value[];
  readonly key: string;
}

/** For each device. The variant that was used longest ago goes first. */
const MOST_VARIANTS = 32;

function callOf(args: readonly unknown[]): Call {
  const leaves: Tensor[] = [];
  const key = settings().precision + flattenTree(args, leaves);
  const inputs = leaves.map((leaf) => handleOf('compile', leaf).value);
  return { runtime: leaves[0]?.handle.runtime ?? currentRuntime(), inputs, key };
}

class Variants<Args extends unknown[], Result> {
  private caches: Map<Runtime, Lru<string, Variant<Result>>> | undefined = new Map();

  /** Tracing needs the function, but keeping it here could keep the finaliser from ever running. */
  find(call: Call, fn: (...args: Args) => Result, args: Args): Variant<Result> {
    let cache = this.open().get(call.runtime);
    if (!cache) {
      cache = new Lru(MOST_VARIANTS, ({ program }) => program.dispose());
      this.open().set(call.runtime, cache);
    }
    return cache.get(call.key) ?? cache.set(call.key, trace(call, fn, args));
  }

  open(): Map<Runtime, Lru<string, Variant<Result>>> {
    if (this.caches) return this.caches;
    throw new SinterError('DISPOSED', 'a compiled function was used after it was disposed');
  }

  dispose(): void {
    for (const cache of this.caches?.values() ?? []) cache.clear();
    this.caches = undefined;
  }
}

function trace<Args extends unknown[], Result>(call: Call, fn: (...args: Args) => Result, args: Args): Variant<Result> {
  const { runtime, inputs } = call;
  let outline: Result | undefined;
  const record = (standIns: readonly Value[]): Value[] => {
    let next = 0;
    const result = fn(...mapTree(args, () => new Tensor(runtime, runtime.hold(standIns[next++]))));
    const outputs: Tensor[] = [];
    flattenTree(result, outputs);
    outline = mapTree(result, (output) => alias('compile', output));
    return outputs.map(({ handle }) => handle.value);
  };
  let program: CompiledFunction | undefined;
  scope(() => {
    program = runtime.compile(record, inputs);
  });
  return { program: program as CompiledFunction, outline: outline as Result };
}

const finaliser = new FinalizationRegistry<{ dispose(): void }>((variants) => variants.dispose());

/**
 * Turns a function of tensors into one that runs as a single program and records nothing.
 *
 * `fn` is called once for each combination of shapes, dtypes, precision and device, with stand-ins that cannot be read.
 * Arguments and results may be nested in arrays and plain objects. A number, string or boolean among the arguments is a
 * constant of the program, so pass a number that changes as a tensor. Tensors that `fn` closes over are weights: they
 * are taken as they are when it is traced, and are transformed only once.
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
    return scope(() => {
      const result = fn(...mapTree(args, (input) => alias('compile', input)));
      flattenTree(result, []);
      return mapTree(result, (output) => alias('compile', output));
    });
  }

  function run(...args: Args): Result {
    const call = callOf(args);
    if (call.runtime.tracing) return inline(args);
    const { program, outline } = state.variants.find(call, fn, args);
    const results = program.run(call.inputs);
    let next = 0;
    return mapTree(outline, () => new Tensor(call.runtime, results[next++]));
  }

  function programFor(method: string, args: Args): [CompiledFunction, Call] {
    const call = callOf(args);
    if (call.runtime.tracing) invalid('compile', `${method} cannot be called while a function is traced`);
    return [state.variants.find(call, fn, args).program, call];
  }

  const dispose = (): void => state.variants.dispose();

  return Object.assign(run, {
    warmup(...args: Args): void {
      const [program, { runtime, inputs }] = programFor('warmup', args);
      program.warmup();
      // Weights are transformed by the first run.
      for (const result of program.run(inputs)) runtime.release(result);
      runtime.synchronize();
    },
    explain: (...args: Args): StepReport[] => programFor('explain', args)[0].explain(),
    dispose,
    [Symbol.dispose]: dispose,
  });
}
