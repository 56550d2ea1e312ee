import { invalid, kindOf, sameShape, show } from '@sinter/core';
import { type Gradients, stopGradient } from './grad.js';
import { cast, zerosLike } from './ops/index.js';
import { checkSynchronous, innerScope } from './scope.js';
import { type Cotangents, type Forward, isTaping, placed, withGradient } from './tapes.js';
import { handleOf, Tensor } from './tensor.js';
import { mapParams, memberAt, tensorsOfTree, withTensors } from './tree.js';

const OP = 'customGradient';

/** A gradient for each argument, nested as that is. One that is left out or undefined is zeros. */
export type ArgumentGradients<Args extends unknown[]> = {
  readonly [Place in keyof Args]?: Gradients<Args[Place]> | undefined;
};

/** What `backward` gave for each tensor among the arguments. */
function gradientsIn(given: unknown, args: readonly unknown[]): Cotangents {
  if (!Array.isArray(given) || given.length > args.length) {
    const got = Array.isArray(given) ? given.length : kindOf(given);
    invalid(OP, `backward must give an array with a gradient for each of ${args.length} arguments, not ${got}`);
  }
  const gradientOf = (input: Tensor, path: readonly string[]): Tensor | undefined => {
    const gradient = memberAt(given, path);
    const reject = (got: string): never =>
      invalid(OP, `the gradient of argument ${path.join('.')} must have the shape ${show(input.shape)}, not be ${got}`);
    if (gradient === undefined) return undefined;
    if (!(gradient instanceof Tensor)) return reject(kindOf(gradient));
    if (!sameShape(gradient.shape, input.shape)) reject(gradient.dtype + show(gradient.shape));
    if (handleOf(OP, gradient).runtime !== input.own.runtime) reject('on another device');
    return cast(gradient, input.dtype);
  };
  const found: (Tensor | undefined)[] = [];
  mapParams(
    OP,
    'the arguments',
    args,
    (input, path) => found.push(gradientOf(input, path)),
    () => undefined,
  );
  return found;
}

/**
 * Makes a function that gives what `forward` gives, with `backward` as its gradient by its arguments. `backward` gets the
 * gradient of the result, the arguments and the result. To keep an intermediate for it, make that part of the result.
 * A parameter or another tensor that `forward` closes over gets the gradient of `forward`'s own ops.
 *
 * @example
 * const roundStraightThrough = sn.customGradient((x: sn.Tensor) => x.round(), (dy) => [dy]);
 */
export function customGradient<Args extends unknown[], Result>(
  forward: (...args: Args) => Result,
  backward: (dy: NoInfer<Result>, args: NoInfer<Args>, result: NoInfer<Result>) => ArgumentGradients<NoInfer<Args>>,
): (...args: Args) => Result {
  for (const given of [forward, backward]) checkSynchronous(OP, given);
  return (...args) =>
    innerScope(() => {
      if (!isTaping()) return forward(...args);
      const tensors = tensorsOfTree(OP, 'the arguments', args);
      const inputs = tensors.map((tensor) => placed(OP, tensor));
      const constants = withTensors(args, tensors.map(stopGradient));
      // The caller and `forward` may change the arrays and objects that they hold.
      const outline = withTensors(args, tensors);
      const result = forward(...constants);
      const results = tensorsOfTree(OP, 'the result', result).map((tensor) => placed(OP, tensor));

      const back = (dys: Cotangents, { wanted, inputs: read, outputs }: Forward): Cotangents => {
        if (!wanted.slice(0, inputs.length).includes(true)) return [...inputs.map(() => undefined), ...dys];
        const given = withTensors(outline, read);
        const dy = withTensors(
          result,
          outputs.map((output, i) => dys[i] ?? zerosLike(output)),
        );
        return [...gradientsIn(backward(dy, given, withTensors(result, outputs)), given), ...dys];
      };
      return withTensors(result, withGradient([...inputs, ...results], results, { readsValues: true, backward: back }));
    });
}
