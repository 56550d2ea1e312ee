import { checkOptions, type DType, invalid, isFloat, kindOf } from '@sinter/core';
import type { DeviceName } from '@sinter/runtime';
import { checkFlag } from '../arguments.js';
import { assignState, type StateMismatch } from '../state.js';
import type { Tensor } from '../tensor.js';
import { activeTrace, Mode } from '../trace.js';
import { Variable, variable } from '../variable.js';
import { convertVariables } from './conversion.js';
import { MEMBERS, type Place, SET_MEMBER, setMember, walk } from './members.js';
import { summaryOf } from './summary.js';

const buffers = new WeakSet<Variable>();

/** A variable that is part of a module's state but never one of its parameters, such as a running mean. */
export function buffer(initial: Tensor): Variable {
  const made = variable(initial);
  buffers.add(made);
  return made;
}

const canLearn = (candidate: Variable): boolean => isFloat(candidate.dtype) && !buffers.has(candidate);

/** A module and those in it, each by its first name. */
function modulesIn(root: Module): Map<Module, string> {
  const names = new Map([[root, '']]);
  walk(root, (item, name) => item instanceof Module && !names.has(item) && names.set(item, name));
  return names;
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
    for (const module of modulesIn(this).keys()) module.#training.set(training);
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

  /**
   * Moves the module's variables to a device, or converts its floats to a dtype, in place. Ties are kept. Do it before
   * making its optimiser.
   */
  to(target: DeviceName | DType): this {
    convertVariables(this.state(), target);
    return this;
  }

  /** This module, whose name is empty, and every module in it. A shared one has only its first name. */
  namedModules(): [name: string, module: Module][] {
    return [...modulesIn(this)].map(([module, name]) => [name, module]);
  }

  /**
   * Shows `replace` each module in this one, outermost first, and puts what it gives in that module's places. It does not
   * look inside one that is replaced, nor free it. Compiled functions that use this module's variables are traced again.
   *
   * @example
   * model.replaceModules((layer) => (layer instanceof sn.nn.Linear ? new Adapted(layer) : undefined));
   */
  replaceModules(replace: (module: Module, name: string) => Module | undefined): this {
    const op = 'replaceModules';
    if (typeof replace !== 'function') invalid(op, `it takes a function, not ${kindOf(replace)}`);
    if (activeTrace()) invalid(op, 'a compiled function cannot replace modules; do it before');
    const answers = new Map<Module, Module>();
    const changes: [Place, Module][] = [];
    walk(this, (item, name, place) => {
      if (!(item instanceof Module)) return undefined;
      const answer = answers.get(item) ?? replace(item, name) ?? item;
      if (!(answer instanceof Module))
        invalid(op, `${JSON.stringify(name)} must become a module, not ${kindOf(answer)}`);
      answers.set(item, answer);
      if (answer === item) return undefined;
      changes.push([place, answer]);
      return 'skip';
    });
    if (changes.length > 0) for (const item of Object.values(this.state())) item.outdateTraces();
    for (const [place, module] of changes) setMember(place, module);
    return this;
  }

  /** A line for each module, with its own variables and its count of parameters. `console.log` prints this. */
  toString(): string {
    return summaryOf(this, (item) => (canLearn(item) ? (item.trainable ? 'trained' : 'frozen') : undefined));
  }

  /** @internal */
  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return this.toString();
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

  /** @internal */
  [SET_MEMBER](key: unknown, member: unknown): void {
    Object.assign(this, { [String(key)]: member });
  }
}
