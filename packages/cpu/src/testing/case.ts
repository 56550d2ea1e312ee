import {
  type DType,
  encode,
  type Graph,
  type HostArray,
  isFloat,
  isSigned,
  parameter,
  type Role,
  type Scalar,
  type Shape,
  sizeOf,
  type Value,
} from '@sinter/core';

/** Random numbers between two ends. Whole numbers, which every integer dtype gets, include both. */
export interface Range {
  readonly from: number;
  readonly to: number;
  readonly whole?: boolean;
}

export interface CaseInput {
  readonly shape: Shape;
  readonly dtype: DType;
  readonly role?: Role;
  /** A range, or numbers that are repeated until the tensor is full. */
  readonly values?: Range | readonly Scalar[];
}

/** A small graph and the data to run it on. Its right answer is what `evaluate` gives. */
export interface Case {
  readonly name: string;
  readonly inputs: readonly CaseInput[];
  /** Set where a long chain of roundings needs more than the dtype's own tolerance. */
  readonly tolerance?: number;
  build(...inputs: Value[]): Value | Value[];
}

export function input(shape: Shape, dtype: DType = 'float32', values?: CaseInput['values'], role?: Role): CaseInput {
  return { shape, dtype, values, role };
}

export const weight = (shape: Shape, dtype: DType = 'float32', values?: CaseInput['values']): CaseInput =>
  input(shape, dtype, values, 'weight');

export const caseOf = (name: string, inputs: readonly CaseInput[], build: Case['build']): Case => ({
  name,
  inputs,
  build,
});

export const POSITIVE: Range = { from: 0.5, to: 2 };

/** A repeatable stream of numbers in [0, 1). */
export function seeded(seed: number): () => number {
  let state = Math.imul(seed + 1, 0x2545f491);
  return () => {
    state = (state + 0x9e3779b9) | 0;
    const once = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
    return ((twice ^ (twice >>> 16)) >>> 0) / 2 ** 32;
  };
}

export function graphOf({ inputs, build }: Case): Graph {
  const parameters = inputs.map((type) => parameter(type, type.role));
  return { parameters, outputs: [build(...parameters)].flat() };
}

function usualRange(dtype: DType): Range {
  if (isFloat(dtype)) return { from: -1, to: 1 };
  if (dtype === 'bool') return { from: 0, to: 1 };
  return isSigned(dtype) ? { from: -100, to: 100 } : { from: 0, to: 200 };
}

export function dataOf({ inputs }: Pick<Case, 'inputs'>, seed = 0): HostArray[] {
  const next = seeded(seed);
  return inputs.map(({ shape, dtype, values = usualRange(dtype) }) => {
    const element = (i: number): Scalar => {
      if (!('from' in values)) return values[i % values.length];
      const { from, to, whole = !isFloat(dtype) } = values;
      return whole ? from + Math.floor(next() * (to - from + 1)) : from + next() * (to - from);
    };
    const numbers = new Array<Scalar>(sizeOf(shape));
    for (let i = 0; i < numbers.length; i++) numbers[i] = element(i);
    return encode(numbers, dtype);
  });
}
