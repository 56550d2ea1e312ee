import { checkOptions, invalid, isFloat, kindOf } from '@sinter/core';
import { checkFlag } from '../arguments.js';
import { assignState, type StateMismatch } from '../state.js';
import type { Tensor } from '../tensor.js';
import { Mode } from '../trace.js';
import { isRecord } from '../tree.js';
import { Variable, variable } from '../variable.js';

/** A symbol, so that it cannot clash with the properties of a subclass. */
export const MEMBERS = Symbol('members');

const buffers = new WeakSet<Variable>();

/** A variable that is part of a module's state but never one of its parameters, such as a running mean. */
export function buffer(initial: Tensor): Variable {
  const made = variable(initial);
  buffers.add(made);
  return made;
}

const canLearn = (candidate: Variable): boolean => isFloat(candidate.dtype) && !buffers.has(candidate);

/** What an object holds, with the part that each member adds to a name. */
export function membersOf(item: object): Iterable<readonly [unknown, unknown]> {
  if (item instanceof Module) return item[MEMBERS]();
  if (item instanceof Map || Array.isArray(item)) return item.entries();
  if (item instanceof Set) return [...item].entries();
  return isRecord(item) ? Object.entries(item) : [];
}

/** Visits every object under `root` by each of its names, but never goes round a cycle. */
export function walk(root: Module, visit: (item: object, name: string) => void): void {
  const path = new Set<object>();
  const enter = (item: unknown, name: string): void => {
    if (typeof item !== 'object' || item === null || path.has(item)) return;
    visit(item, name);
    path.add(item);
    for (const [part, member] of membersOf(item)) enter(member, item === root ? String(part) : `${name}.${part}`);
    path.delete(item);
  };
  enter(root, '');
}

/**
 * The base of layers and models. Its variables are those in its properties: directly, or through other modules, arrays,
 * maps and plain objects. Their names are the paths to them, as in PyTorch, such as `blocks.0.weight`. `#private`
 * fields are not seen.
 *
 * @example
 * class Classifier extends sn.nn.Module {
 *   hidden = new sn.nn.Linear(784, 128);
 *   head = new sn.nn.Linear(128, 10);
 *   forward(x: sn.Tensor): sn.Tensor {
 *     return this.head.forward(sn.relu(this.hidden.forward(x)));
 *   }
 * }
 */
export class Module implements Disposable {
  readonly #training = new Mode(true);

  /** Whether dropout and batch statistics are on, as they are at first. */
  get training(): boolean {
    return this.#training.get();
  }

  /** Sets `training` in this module and every module in it. */
  train(training = true): this {
    if (typeof training !== 'boolean') invalid('train', `it takes true or false, not ${kindOf(training)}`);
    walk(this, (item) => item instanceof Module && item.#training.set(training));
    return this;
  }

  /** `train(false)`. */
  eval(): this {
    return this.train(false);
  }

  /** Every variable by name, buffers and frozen parameters included: PyTorch's `state_dict`. */
  state(): Record<string, Variable> {
    const found: [string, Variable][] = [];
    walk(this, (item, name) => item instanceof Variable && found.push([name, item]));
    const state = Object.fromEntries(found);
    const clash = found.find(([name, item]) => state[name] !== item);
    return clash ? invalid('Module', `two variables have the name ${JSON.stringify(clash[0])}`) : state;
  }

  /** The variables that are trained: floats that are neither buffers nor frozen. A tied one has only its first name. */
  parameters(): Record<string, Variable> {
    const seen = new Set<Variable>();
    const isNew = (item: Variable): boolean => seen.size < seen.add(item).size;
    return Object.fromEntries(
      Object.entries(this.state()).filter(([, item]) => canLearn(item) && item.trainable && isNew(item)),
    );
  }

  /** Takes all of the module's variables out of `parameters`, or with `false` puts them back. */
  freeze(frozen = true): this {
    const trainable = !checkFlag('freeze', 'frozen', frozen);
    for (const item of Object.values(this.state())) item.trainable = trainable;
    return this;
  }

  /**
   * Assigns tensors to the variables of the same names, converting one float dtype to another. It borrows them. If
   * anything does not fit it throws, and changes nothing. With `strict: false`, names may be missing or left over.
   *
   * @example
   * model.loadState(await sn.loadSafetensors('model.safetensors'));
   */
  loadState(tensors: Readonly<Record<string, Tensor>>, options: { readonly strict?: boolean } = {}): StateMismatch {
    checkOptions('loadState', options, ['strict']);
    const strict = checkFlag('loadState', 'strict', options.strict, true);
    return assignState('loadState', this.state(), tensors, { names: !strict, floats: true });
  }

  /** Frees every variable. */
  dispose(): void {
    for (const item of Object.values(this.state())) item.dispose();
  }

  /** As `dispose`, for `using` declarations. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /**
   * What the module holds, by name.
   * @internal
   */
  [MEMBERS](): Iterable<readonly [unknown, unknown]> {
    return Object.entries(this);
  }
}
