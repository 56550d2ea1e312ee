// Loading named tensors into named variables, all or nothing.

import { invalid, isFloat, kindOf, sameShape, show } from '@sinter/core';
import { cast } from './ops/index.js';
import { beside } from './placement.js';
import { scope } from './scope.js';
import { handleOf, type Tensor } from './tensor.js';
import { isRecord } from './tree.js';
import type { Variable } from './variable.js';

/** What did not match when a state was loaded with `strict: false`. */
export interface StateMismatch {
  /** Variables that were given no tensor, and are unchanged. */
  readonly missing: string[];
  /** Tensors that belong to no variable. */
  readonly unexpected: string[];
}

/** How much may differ between the tensors and the variables. */
export interface Leeway {
  readonly names: boolean;
  /** Whether one float may stand for another. */
  readonly floats: boolean;
}

const MAX_LISTED = 5;

function listed(names: readonly string[]): string {
  const first = names.slice(0, MAX_LISTED).map((name) => JSON.stringify(name));
  return first.join(', ') + (names.length > MAX_LISTED ? ` and ${names.length - MAX_LISTED} more` : '');
}

/** The entries of an argument of `op` that must be a plain object of live tensors. */
export function namedTensors<Kind extends Tensor>(op: string, given: Readonly<Record<string, Kind>>): [string, Kind][] {
  if (!isRecord(given)) {
    invalid(op, `it takes a plain object of tensors by name, not ${kindOf(given)}`);
  }
  const entries = Object.entries(given);
  for (const [name, tensor] of entries) handleOf(`${op}: ${JSON.stringify(name)}`, tensor);
  return entries;
}

/** A variable that has several names, as tied weights do, needs a tensor under only one of them. */
export function assignState(
  op: string,
  variables: Readonly<Record<string, Variable>>,
  tensors: Readonly<Record<string, Tensor>>,
  leeway: Leeway,
): StateMismatch {
  const [targets, given] = [new Map(namedTensors(op, variables)), new Map(namedTensors(op, tensors))];
  const sources = new Map<Variable, Tensor>();
  for (const [name, target] of targets) {
    const source = given.get(name);
    if (!source) continue;
    const converts = leeway.floats && isFloat(source.dtype) && isFloat(target.dtype);
    if (!sameShape(source.shape, target.shape) || (source.dtype !== target.dtype && !converts)) {
      const [wanted, got] = [target, source].map(({ dtype, shape }) => dtype + show(shape));
      invalid(op, `${JSON.stringify(name)} must be a ${wanted}, not a ${got}`);
    }
    sources.set(target, source);
  }
  const missing = [...targets].filter(([, target]) => !sources.has(target)).map(([name]) => name);
  const unexpected = [...given.keys()].filter((name) => !targets.has(name));
  if (!leeway.names && missing.length + unexpected.length > 0) {
    const problems = [
      ...(missing.length > 0 ? [`there is no tensor for ${listed(missing)}`] : []),
      ...(unexpected.length > 0 ? [`there is no variable for ${listed(unexpected)}`] : []),
    ];
    invalid(op, problems.join('; '));
  }
  scope(() => {
    const ready = [...sources].map(([target, source]) => [target, cast(beside(source, target), target.dtype)] as const);
    for (const [target, source] of ready) target.assign(source);
  });
  return { missing, unexpected };
}
