import { COMBINES, type DType, identityOf, isArgReducer, type Reducer } from '@sinter/core';
import { computeType, elementwiseCode, literalCode } from './scalars.js';

/** The running state of a reduction, as code. */
export interface Accumulator {
  readonly type: string;
  readonly initial: string;
  /** The state for one element. Only argmax and argmin ask for its position. */
  lift(element: string, position: () => string): string;
  combine(a: string, b: string): string;
  result(state: string): string;
}

export function accumulatorFor(reducer: Reducer, dtype: DType): Accumulator {
  const identity = literalCode(identityOf(reducer, dtype), dtype);
  if (!isArgReducer(reducer)) {
    return {
      type: computeType(dtype),
      initial: identity,
      lift: (element) => element,
      combine: (a, b) => elementwiseCode(COMBINES[reducer], [a, b], dtype),
      result: (state) => state,
    };
  }
  const type = `Ranked<${computeType(dtype)}>`;
  return {
    type,
    initial: `${type}{${identity}, 0x7fffffff}`,
    lift: (element, position) => `${type}{${element}, (i32)(${position()})}`,
    combine: (a, b) => `${reducer}(${a}, ${b})`,
    result: (state) => `${state}.at`,
  };
}
