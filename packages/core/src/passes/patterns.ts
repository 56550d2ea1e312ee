// Declared patterns over a graph, and rewrites made of them:
//
//   const withoutDoubleNegation = rule(op('neg', op('neg', named('x'))), ({ x }) => x);

import { behindReshapes } from '../graph.js';
import { nameOf, type Op, type Reducer } from '../op.js';
import type { ElementwiseName } from '../primitives/elementwise.js';
import { sameShape } from '../shape.js';
import type { Value } from '../value.js';

/** The value behind each name in a pattern. A name in an alternative that was not taken is absent. */
export type Bindings = Readonly<Record<string, Value>>;

/** Every way in which `value` matches, given the names that are already bound. */
export type Pattern = (value: Value, bound: Bindings) => readonly Bindings[];

const NO_MATCH: readonly Bindings[] = [];

const anything: Pattern = (_, bound) => [bound];

/** Binds what `pattern` matches. A name that is used twice must be one value. */
export const named =
  (name: string, pattern = anything): Pattern =>
  (value, bound) =>
    (bound[name] ?? value) === value ? pattern(value, bound).map((found) => ({ ...found, [name]: value })) : NO_MATCH;

export const when =
  (test: (value: Value) => boolean, pattern = anything): Pattern =>
  (value, bound) =>
    test(value) ? pattern(value, bound) : NO_MATCH;

/** The first alternative is preferred. */
export const either =
  (...alternatives: readonly Pattern[]): Pattern =>
  (value, bound) =>
    alternatives.flatMap((pattern) => pattern(value, bound));

/** A primitive, by the name that the text form gives it, with exactly these operands. */
export const op =
  (name: ElementwiseName | Reducer | Op['kind'], ...operands: readonly Pattern[]): Pattern =>
  (value, bound) =>
    nameOf(value.op) === name && value.inputs.length === operands.length
      ? operands.reduce<readonly Bindings[]>(
          (ways, pattern, i) => ways.flatMap((way) => pattern(value.inputs[i], way)),
          [bound],
        )
      : NO_MATCH;

export const reshaped =
  (pattern: Pattern): Pattern =>
  (value, bound) =>
    pattern(behindReshapes(value), bound);

/** A reduction over the last axis alone. */
export const alongRows = (reducer: Reducer, operand: Pattern): Pattern =>
  when((value) => value.op.kind === 'reduce' && sameShape(value.op.axes, [value.rank - 1]), op(reducer, operand));

export function isLiteral(value: Value, expected: number): boolean {
  const source = behindReshapes(value).op;
  return source.kind === 'literal' && source.value === expected;
}

export const literalOf = (expected: number): Pattern => when((value) => isLiteral(value, expected));

/** A function of the values that match `pattern`. It gives nothing for others, or if `build` declines every match. */
export const rule =
  <Result>(pattern: Pattern, build: (found: Bindings, value: Value) => Result | undefined) =>
  (value: Value): Result | undefined => {
    for (const found of pattern(value, {})) {
      const result = build(found, value);
      if (result !== undefined) return result;
    }
    return undefined;
  };
