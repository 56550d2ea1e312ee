import { invalid, sameShape, show } from '@sinter/core';
import type { Handle } from '@sinter/runtime';
import { handleOf, Tensor } from './tensor.js';
import { activeTrace, Mode, rebind } from './trace.js';

let created = 0;

/**
 * A tensor that can be given new elements, for state such as a model's parameters. Ops read it as it is when they are
 * called, and compiled functions follow it from call to call. No scope owns it. Make one with `variable`.
 */
export class Variable extends Tensor {
  /** @internal */
  readonly serial = created++;
  /** @internal */
  readonly revision = new Mode(0);
  private readonly learns = new Mode(true);

  /**
   * A variable that starts as `initial`. Unlike `variable`, it allows state that is made on first use in a trace.
   * @internal
   */
  static from(initial: Tensor): Variable {
    const { runtime, value } = handleOf('variable', initial);
    return new Variable(runtime, runtime.hold(value), false);
  }

  /** @internal */
  override get handle(): Handle {
    return activeTrace()?.handleFor(this) ?? this.own;
  }

  /** Whether a module counts it among its `parameters`. Set it to false to freeze a parameter. */
  get trainable(): boolean {
    return this.learns.get();
  }

  set trainable(trainable: boolean) {
    this.learns.set(Boolean(trainable));
  }

  /**
   * Takes the elements of a tensor with the same shape, dtype and device. Nothing is copied, and results that were
   * computed from the old elements are not affected.
   */
  assign(source: Tensor): void {
    const target = handleOf('assign', this);
    const { runtime, value } = handleOf('assign', source);
    if (value.dtype !== this.dtype || !sameShape(value.shape, this.shape)) {
      invalid('assign', `the variable is a ${this.dtype}${show(this.shape)}, not a ${value.dtype}${show(value.shape)}`);
    }
    if (runtime !== target.runtime) invalid('assign', 'the tensor is on another device than the variable');
    rebind(target, runtime.hold(value));
  }

  /**
   * Takes the device and the dtype of `copy`, which has the variable's elements.
   * @internal
   */
  become(copy: Tensor): void {
    const { runtime, value } = handleOf('to', copy);
    rebind(handleOf('to', this), runtime.hold(value));
    this.own.runtime = runtime;
    Object.assign(this, { dtype: value.dtype });
    this.outdateTraces();
  }

  /**
   * Has the compiled functions that use it traced again.
   * @internal
   */
  outdateTraces(): void {
    this.revision.outside++;
  }
}

/**
 * A variable that starts with the elements of `initial`, which it borrows.
 *
 * @example
 * const count = sn.variable(sn.tensor(0));
 * const tick = sn.compile(() => count.assign(sn.add(count, 1)));
 */
export function variable(initial: Tensor): Variable {
  if (activeTrace()) invalid('variable', 'a compiled function cannot make variables or layers; make them before it');
  return Variable.from(initial);
}
