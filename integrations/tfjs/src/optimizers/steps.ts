import { SinterError } from '@sinter/core';
import { settings } from '@sinter/runtime';
import { engine, Optimizer, tidy } from '@tensorflow/tfjs-core';
import { activeBackend } from '../registration.js';

let inStep = false;

/**
 * Calls `work`, and sends what it recorded as one program. By then the old weights and the gradients are released, so
 * only the new state is kept, and nothing is prepared for weights that will not be seen again.
 */
export function asOneStep<Result>(work: () => Result): Result {
  const backend = activeBackend();
  if (!backend || inStep) return work();
  let result!: Result;
  inStep = true;
  try {
    // This tidy keeps inner ones from sending. It passes on all its tensors, for a user's optimiser may own some.
    tidy(() => {
      result = work();
      return engine().state.activeScope.track.filter((tensor) => !tensor.isDisposed);
    });
  } finally {
    inStep = false;
  }
  backend.runtime.flush();
  return result;
}

function refuseFloat16(): void {
  if (settings().precision !== 'fp16' || !activeBackend()) return;
  const cure = "Train with the precision 'bf16' or 'tf32', or scale the loss yourself and call applyGradients";
  throw new SinterError('UNSUPPORTED', `minimize: small gradients vanish under the precision 'fp16'. ${cure}`);
}

/** Makes each step of `minimize` one program, whatever the optimiser. */
export function installSteps(): void {
  const { minimize } = Optimizer.prototype;
  Optimizer.prototype.minimize = function (this: Optimizer, ...args) {
    refuseFloat16();
    return asOneStep(() => minimize.apply(this, args));
  };
}
