import type { Frontend, Resident } from '@sinter/runtime';
import { scope } from '../scope.js';
import { handleOf, scopes, Tensor } from '../tensor.js';

export const FRONTEND: Frontend<Tensor> = {
  isTensor: (item) => item instanceof Tensor,
  open(op, tensor) {
    const { runtime, value } = handleOf(op, tensor);
    return { runtime, value };
  },
  make: (elements) => new Tensor((elements as Resident).runtime, (elements as Resident).value),
  dispose: (tensor) => tensor.dispose(),
  scoped: (work) =>
    scope(() => {
      const result = work();
      return { result, kept: result instanceof Promise && scopes.at(-1) };
    }).result,
};
