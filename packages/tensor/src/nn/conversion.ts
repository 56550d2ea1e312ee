import { type DType, invalid, isFloat } from '@sinter/core';
import { type DeviceName, runtimeNamed } from '@sinter/runtime';
import { cast } from '../ops/elementwise.js';
import { isDtype, moved } from '../parallel/moves.js';
import { innerScope } from '../scope.js';
import { isTaping } from '../tapes.js';
import { activeTrace } from '../trace.js';
import type { Variable } from '../variable.js';

/**
 * Takes variables to a device, or the floats among them to a dtype. All are copied before any is rebound, so that a
 * module is never left on two devices for want of memory.
 */
export function convertVariables(state: Readonly<Record<string, Variable>>, target: DeviceName | DType): void {
  if (activeTrace() || isTaping())
    invalid('to', 'a compiled or differentiated function cannot move variables, or convert them');
  if (isDtype(target) && !isFloat(target)) invalid('to', `a module's dtype must be a float, not ${target}`);
  const all = [...new Set(Object.values(state))];
  const variables = isDtype(target) ? all.filter(({ dtype }) => isFloat(dtype) && dtype !== target) : all;
  const unused = variables.filter(({ own }) => own.runtime.isDeferred(own.value));
  innerScope(() => {
    const copies = variables.map((x) => (isDtype(target) ? cast(x, target) : moved(x, runtimeNamed(target))));
    for (const [i, variable] of variables.entries()) variable.become(copies[i]);
  });
  for (const { own } of unused) own.runtime.defer(own.value);
}
