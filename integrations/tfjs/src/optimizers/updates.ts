import { call, narrow, reshape, sameShape, type Value } from '@sinter/core';
import { settings } from '@sinter/runtime';
import { engine, fill, type Optimizer, type Tensor, tidy, type Variable, variable } from '@tensorflow/tfjs-core';
import { runAsKernel } from '../layers/operation.js';
import { activeBackend } from '../registration.js';
import { RECIPES, type Recipe, type Slot } from './recipes.js';
import { asOneStep } from './steps.js';

type Gradients = Parameters<Optimizer['applyGradients']>[0];

interface Entry {
  readonly weight: Variable;
  readonly gradient: Tensor | null | undefined;
}

function entriesOf(gradients: Gradients): Entry[] {
  const variables = engine().registeredVariables;
  return Array.isArray(gradients)
    ? gradients.map(({ name, tensor }) => ({ weight: variables[name], gradient: tensor }))
    : Object.keys(gradients).map((name) => ({ weight: variables[name], gradient: gradients[name] }));
}

/** Whatever is unusual is left to tfjs: it broadcasts, converts, updates a weight twice, or throws. */
function isPlain(entries: readonly Entry[], { slots, scalars }: Recipe): boolean {
  const alike = (tensor: Tensor | null | undefined, weight: Variable): boolean =>
    !tensor || (tensor.dtype === 'float32' && sameShape(tensor.shape, weight.shape));
  const fits = ({ weight, gradient }: Entry, i: number): boolean =>
    weight?.dtype === 'float32' &&
    alike(gradient, weight) &&
    slots.every(({ list }) => alike(list[i]?.variable, weight));
  return (
    entries.every(fits) &&
    new Set(entries.map(({ weight }) => weight)).size === entries.length &&
    Object.values(scalars).every((s) => typeof s === 'number' || (s?.rank === 0 && s.dtype === 'float32'))
  );
}

function stateOf({ list, suffix, initial = 0 }: Slot, position: number, weight: Variable): Variable {
  list[position] ??= {
    originalName: `${weight.name}/${suffix}`,
    variable: variable(fill(weight.shape, initial, 'float32'), false),
  };
  return list[position].variable;
}

/** Updates every weight and its state with one kernel. */
function update(entries: readonly Entry[], recipe: Recipe): void {
  const { slots, scalars, advance = {} } = recipe;
  const numberNames = Object.keys(scalars).filter((name) => typeof scalars[name] === 'number');
  const tensorNames = Object.keys(scalars).filter((name) => typeof scalars[name] !== 'number');
  const inputs = tensorNames.map((name) => scalars[name] as Tensor);
  const targets = Object.keys(advance).map((name) => scalars[name] as Variable);
  for (const [position, { weight, gradient }] of entries.entries()) {
    const state = slots.map((slot) => stateOf(slot, position, weight));
    if (!gradient) continue;
    inputs.push(weight, gradient, ...state);
    targets.push(weight, ...state);
  }

  const build = ([numbers, ...values]: readonly Value[]): Value[] => {
    const named = Object.fromEntries([
      ...numberNames.map((name, i) => [name, reshape(narrow(numbers, 0, i, 1), [])]),
      ...tensorNames.map((name, i) => [name, values[i]]),
    ]);
    const results = Object.values(advance).map((next) => next(named));
    for (let at = tensorNames.length; at < values.length; at += 2 + slots.length) {
      results.push(...recipe.update(values[at], values[at + 1], values.slice(at + 2, at + 2 + slots.length), named));
    }
    return results;
  };
  const results = runAsKernel('SinterUpdate', inputs, (values, context) => {
    const numbers = Float32Array.from(numberNames, (name) => scalars[name] as number);
    const packed = context.data(numbers, [numbers.length], 'float32');
    return call(`${recipe.key} ${tensorNames}`, [packed, ...Object.values(values)], build);
  });
  for (const [i, target] of targets.entries()) target.assign(results[i]);
}

/** Replaces `applyGradients` of the built-in optimisers. Their state stays where tfjs keeps, saves and loads it. */
export function installUpdates(): void {
  for (const [prototype, recipeOf] of RECIPES) {
    const stock = prototype.applyGradients;
    prototype.applyGradients = function (this: Optimizer, gradients) {
      if (!activeBackend()) return stock.call(this, gradients);
      const [entries, recipe] = [entriesOf(gradients), recipeOf(this as never)];
      const { helpers, eager } = settings();
      asOneStep(() => {
        // Evaluating each result by itself, as `eager` does, would compile the whole update once for each.
        if (!helpers || eager || !isPlain(entries, recipe)) return stock.call(this, gradients);
        tidy(() => update(entries, recipe));
        (this as unknown as { incrementIterations(): void }).incrementIterations();
      });
    };
  }
}
