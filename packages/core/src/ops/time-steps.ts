// Running a recurrent cell over a sequence, whatever the cell.

import { withinLimit } from '../limits.js';
import { add, where } from '../primitives/elementwise.js';
import { concat, MAX_PARTS, reshape, transpose } from '../primitives/views.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { narrow, reverse } from './layout.js';
import { matmul } from './matmul.js';

/** A layer's input, and how it is projected for the cell. */
export interface Sequence {
  /** Reads the input from its end. The output sequence stays in the order in which the steps ran. */
  readonly backwards: boolean;
  /** [batch, time, features]. */
  readonly x: Value;
  /** [features, gates · units]. */
  readonly kernel: Value;
  readonly bias?: Value;
  /** bool[batch, time]. A step where it is false leaves the states as they are. */
  readonly mask?: Value;
}

export interface RecurrentResult {
  /** [batch, time, units]: the hidden state after each step. */
  readonly sequence: Value;
  readonly states: readonly Value[];
}

interface Stepped {
  readonly states: readonly Value[];
}

export interface Unrolled<Step> {
  /** [time · batch, features], in the order of the steps. */
  readonly rows: Value;
  readonly steps: readonly (Step & { readonly active?: Value })[];
}

export const swapBatchAndTime = (x: Value): Value => transpose(x, [1, 0, 2]);
export const inStepOrder = (x: Value, { backwards }: Sequence): Value => (backwards ? reverse(x, [1]) : x);

/**
 * Applies `project` to [time · batch, columns] a few steps at a time, so that a layer can start while the one that feeds
 * it is still at work. The spans are those into which `concat` groups the steps.
 */
export function inSpans(rows: Value, time: number, batch: Dim, project: (span: Value) => Value): Value {
  const spans: Value[] = [];
  for (let start = 0; start < time; start += MAX_PARTS) {
    spans.push(project(narrow(rows, 0, dim.mul(start, batch), dim.mul(Math.min(MAX_PARTS, time - start), batch))));
  }
  return concat(spans, 0);
}

/** The input is projected ahead of the steps, which leaves each only its recurrent matmul and its cell. */
export function overTimeSteps<Step extends Stepped>(
  layer: Sequence,
  initial: readonly Value[],
  cell: (projected: Value, states: readonly Value[]) => Step,
): Unrolled<Step> {
  const { x, kernel, bias } = layer;
  const [[batch, , features], time] = [x.dims, withinLimit('recurrent', x.shape[1], 'steps')];
  const rows = reshape(swapBatchAndTime(inStepOrder(x, layer)), [dim.mul(time, batch), features]);
  const projected = inSpans(rows, time, batch, (span) =>
    bias ? add(matmul(span, kernel), bias) : matmul(span, kernel),
  );
  const mask = layer.mask && inStepOrder(layer.mask, layer);
  let states = initial;
  const steps = Array.from({ length: time }, (_, t) => {
    const before = states;
    const step = cell(narrow(projected, 0, dim.mul(t, batch), batch), before);
    const active = mask && narrow(mask, 1, t, 1);
    states = active ? step.states.map((state, i) => where(active, state, before[i])) : step.states;
    return { ...step, states, active };
  });
  return { rows, steps };
}

export function resultOfSteps({ steps }: Unrolled<Stepped>): RecurrentResult {
  const hidden = steps.map(({ states }) => states[0]);
  return {
    sequence: swapBatchAndTime(reshape(concat(hidden, 0), [steps.length, ...hidden[0].dims])),
    states: steps[steps.length - 1].states,
  };
}
