import { cast, full, identity, invalid, isFloat, kindOf, sameShape, show, Tape, type Value } from '@sinter/core';
import type { Handle } from '@sinter/runtime';
import { checkSynchronous, scope } from './scope.js';
import { type GradientRule, placed, tensorsOf, withGradient, withTape } from './tapes.js';
import { handleOf, Tensor } from './tensor.js';
import { rebind } from './trace.js';
import { type HasParameters, mapParams, memberAt, parametersOf } from './tree.js';
import { Variable } from './variable.js';

/** The gradients for `Params`: a tensor for each tensor, nested alike, and a record by name for each module. */
export type Gradients<Params> = Params extends Tensor
  ? Tensor
  : Params extends HasParameters
    ? Record<string, Tensor>
    : Params extends object
      ? { -readonly [Key in keyof Params]: Gradients<Params[Key]> }
      : Params;

/** What a differentiated function gives: a float of one element, alone or at the head of an array of other results. */
export type Objective = Tensor | readonly [Tensor, ...unknown[]];

/** A place in the first argument, which gets a gradient. */
class Leaf {
  gradient: Tensor | undefined;

  constructor(
    readonly source: Tensor,
    /** The handle that the source stands in for, and the value that it had. */
    readonly handle: Handle,
    readonly original: Value,
  ) {}
}

/**
 * The tensors that are differentiated by. Each stands behind a new value, so that it differs from any other tensor with
 * the same elements. A variable is read from wherever it is kept, so it is itself rebound for the while.
 */
class Leaves {
  readonly all: Leaf[] = [];
  private readonly variables = new Map<Tensor, Leaf>();

  constructor(private readonly op: string) {}

  add(tensor: Tensor): Leaf {
    const known = this.variables.get(tensor);
    if (known) return known;
    const handle = handleOf(this.op, tensor);
    const { runtime, value } = handle;
    if (!isFloat(value.dtype)) {
      invalid(this.op, `only floats have gradients, but the first argument has a ${value.dtype}${show(value.shape)}`);
    }
    const leaf = new Leaf(tensorsOf(runtime, [identity(value)])[0], handle, value);
    this.all.push(leaf);
    if (!(tensor instanceof Variable)) return leaf;
    this.variables.set(tensor, leaf);
    runtime.hold(value);
    rebind(handle, runtime.hold(leaf.source.own.value));
    return leaf;
  }

  /** A variable that the function has assigned keeps its new elements. */
  restore(): void {
    for (const { source, handle, original } of this.variables.values()) {
      if (!handle.released && handle.value === source.own.value) rebind(handle, original);
      else handle.runtime.release(original);
    }
  }
}

/** The results that the backward pass starts from, each with its gradient. */
type Seeds = readonly (readonly [Value, Value])[];

function seedsOfObjective(op: string, result: unknown): Seeds {
  const first: unknown = Array.isArray(result) ? result[0] : result;
  if (!(first instanceof Tensor)) {
    return invalid(op, `the function must give a tensor, or an array that starts with one, not ${kindOf(first)}`);
  }
  const { value } = handleOf(op, first);
  if (value.size === 1 && isFloat(value.dtype)) return [[value, full(value.shape, 1, value.dtype)]];
  return invalid(
    op,
    `the function must give one float, not a ${value.dtype}${show(value.shape)}; take a sum or a mean`,
  );
}

function seedsOfCotangents(op: string, result: unknown, cotangents: unknown): Seeds {
  const seeds: [Value, Value][] = [];
  const add = (cotangent: Tensor, path: readonly string[]): void => {
    const output = memberAt(result, path);
    const where = path.length > 0 ? ` at ${path.join('.')}` : '';
    if (!(output instanceof Tensor) || !isFloat(output.dtype) || !sameShape(output.shape, cotangent.shape)) {
      const got = output instanceof Tensor ? output.dtype + show(output.shape) : kindOf(output);
      invalid(
        op,
        `the cotangent${where} is for floats of the shape ${show(cotangent.shape)}, but the result is ${got}`,
      );
    }
    const [y, dy] = [handleOf(op, output), handleOf(op, cotangent)];
    if (y.runtime !== dy.runtime) invalid(op, `the cotangent${where} is on another device than the result`);
    seeds.push([y.value, cast(dy.value, output.dtype)]);
  };
  mapParams(op, 'the cotangent', cotangents, add, () => invalid(op, 'a cotangent is a tensor, not a module'));
  return seeds.length > 0 ? seeds : invalid(op, `the cotangent must hold a tensor, but it is ${kindOf(cotangents)}`);
}

/** Gives each leaf its gradient. Those on one device are taken in together, because they share most of their work. */
function backpropagate(tape: Tape, seeds: Seeds, leaves: readonly Leaf[]): void {
  const gradients = tape.gradients(
    seeds.map(([y]) => y),
    seeds.map(([, dy]) => dy),
  );
  const values = new Map(
    leaves.map((leaf, i) => [leaf, gradients[i] ?? full(leaf.source.shape, 0, leaf.source.dtype)]),
  );
  for (const runtime of new Set(leaves.map(({ handle }) => handle.runtime))) {
    const local = leaves.filter(({ handle }) => handle.runtime === runtime);
    const tensors = tensorsOf(
      runtime,
      local.map((leaf) => values.get(leaf) as Value),
    );
    for (const [i, leaf] of local.entries()) leaf.gradient = tensors[i];
  }
}

function differentiate<Params, Result>(
  op: string,
  params: Params,
  f: (params: Params) => Result,
  seedsOf = seedsOfObjective,
): [Result, unknown] {
  const leaves = new Leaves(op);
  // What each tensor or module of `params` gets, in the order in which they are met.
  const shares: (() => unknown)[] = [];
  const enterTensor = (tensor: Tensor): Tensor => {
    const leaf = leaves.add(tensor);
    shares.push(() => leaf.gradient);
    return tensor instanceof Variable ? tensor : leaf.source;
  };
  const enterModule = (module: HasParameters): HasParameters => {
    const named = parametersOf(op, module).map(([name, variable]) => [name, leaves.add(variable)] as const);
    shares.push(() => Object.fromEntries(named.map(([name, leaf]) => [name, leaf.gradient])));
    return module;
  };
  try {
    const given = mapParams(op, 'the first argument', params, enterTensor, enterModule) as Params;
    if (shares.length === 0)
      invalid(op, `the first argument must hold a tensor or a module, but it is ${kindOf(params)}`);
    const tape = new Tape(leaves.all.map(({ source }) => source.own.value));
    const backward = (result: Result): [Result, unknown] => {
      backpropagate(tape, seedsOf(op, result), leaves.all);
      let next = 0;
      const share = (): unknown => shares[next++]();
      return [result, mapParams(op, 'the first argument', params, share, share)];
    };
    return withTape(tape, () => f(given), backward);
  } finally {
    leaves.restore();
  }
}

/**
 * Makes a function that gives the result of `f` and its gradients by the first argument: a float tensor or a module, or
 * any of those nested in arrays and plain objects. What `f` does not use gets zeros. `f` gives one float, or an array
 * with that first and anything after it. It runs in a scope.
 *
 * @example
 * const [loss, grads] = sn.valueAndGrad((net: Net, x: sn.Tensor) => sn.mean(net.forward(x)))(model, images);
 */
export function valueAndGrad<Params, Rest extends unknown[], Result extends Objective>(
  f: (params: Params, ...rest: Rest) => Result,
): (params: Params, ...rest: Rest) => [Result, Gradients<Params>] {
  checkSynchronous('valueAndGrad', f);
  return (params, ...rest) =>
    scope(() => differentiate('valueAndGrad', params, (given) => f(given, ...rest))) as [Result, Gradients<Params>];
}

/**
 * As `valueAndGrad`, for the gradients alone. Calls may be nested, for higher derivatives.
 *
 * @example
 * const slope = sn.grad((x: sn.Tensor) => sn.sum(sn.mul(x, x)));
 */
export function grad<Params, Rest extends unknown[]>(
  f: (params: Params, ...rest: Rest) => Objective,
): (params: Params, ...rest: Rest) => Gradients<Params> {
  checkSynchronous('grad', f);
  return (params, ...rest) =>
    scope(() => differentiate('grad', params, (given) => f(given, ...rest))[1]) as Gradients<Params>;
}

/** The gradients that `vjp` starts from, nested as the result is. One that is left out is zeros. */
export type Cotangent<Result> = Result extends Tensor
  ? Tensor
  : { readonly [Key in keyof Result]?: Cotangent<Result[Key]> };

/**
 * The result of `f`, and the product of `cotangent` with its Jacobian: the gradients by `params` of whatever has
 * `cotangent` as its gradient by the result. `params` is what `grad` takes, and the result may be any nested tensors.
 *
 * @example
 * const [y, dx] = sn.vjp((input: sn.Tensor) => input.softmax(), x, dy);
 */
export function vjp<Params, Result>(
  f: (params: Params) => Result,
  params: Params,
  cotangent: Cotangent<NoInfer<Result>>,
): [Result, Gradients<Params>] {
  checkSynchronous('vjp', f);
  const seedsOf = (op: string, result: unknown): Seeds => seedsOfCotangents(op, result, cotangent);
  return scope(() => differentiate('vjp', params, f, seedsOf)) as [Result, Gradients<Params>];
}

const NO_GRADIENT: GradientRule = { readsValues: false, backward: () => [] };

/** The same elements, as a constant: no gradient passes through it. */
export const stopGradient = (x: Tensor): Tensor => withGradient([], [placed('stopGradient', x)], NO_GRADIENT)[0];
