import { bytesPer } from '../dtype.js';
import { behindReshapes, extract, type FlatGraph, flatten } from '../graph.js';
import { type Group, isSealed, standsAlone } from '../passes/fuse.js';
import { rowsOf } from '../passes/rows.js';
import { hasFewQueries } from '../primitives/few-queries.js';
import { parameter, Value } from '../value.js';
import { extractContraction } from './contraction-steps.js';

/** A step whose values have no places yet. */
export interface StepDraft {
  readonly body: FlatGraph;
  readonly inputs: readonly Value[];
  readonly outputs: readonly Value[];
  /** The inputs of which it reads element i only for element i of its outputs, and before it writes that. */
  readonly inStep: readonly Value[];
}

/** `needed` has the values that the program gives, or that another draft reads. */
export function draftOf(group: Group, needed: ReadonlySet<Value>): StepDraft {
  const [first] = group.stored;
  if (group.contraction) {
    const { body, inputs } = extractContraction(group.contraction, first, (value) => group.reads.has(value));
    return { body: flatten(body), inputs, outputs: [first], inStep: [] };
  }
  if (standsAlone(first.op)) {
    const parameters = first.inputs.map((input) => parameter(input));
    const body = flatten({ parameters, outputs: [new Value(first.op, parameters, first.dims, first.dtype)] });
    return { body, inputs: first.inputs.map(behindReshapes), outputs: [first], inStep: [] };
  }
  const inputs = [...group.reads.keys()];
  const outputs = group.stored.filter((value) => needed.has(value));
  // No step writes the program's own inputs, so a kernel may read those before the step ahead of it has ended.
  const readsAhead = group.matvec !== undefined || hasFewQueries(first);
  const graph = extract(inputs, outputs, (input) =>
    parameter(input, readsAhead && input.op.kind === 'parameter' ? 'weight' : 'input'),
  );
  const hasOneSize = group.stored.every(({ numel }) => numel === first.numel);
  const plain = hasOneSize && !isSealed(first.op) && !group.matvec && !(group.reduction && rowsOf(graph));
  return { body: flatten(graph), inputs, outputs, inStep: plain ? inputs.filter((x) => group.reads.get(x)) : [] };
}

/** Whether `draft` can write `output` where `input` lies, as far as its own reads go. */
export function canOverwrite(draft: StepDraft, input: Value, output: Value): boolean {
  if (input.numel !== output.numel || bytesPer(input.dtype) !== bytesPer(output.dtype)) return false;
  return draft.inStep.includes(input) || !draft.inputs.includes(input);
}

/** The positions of the drafts that read each value, in order. */
export function readersIn(drafts: readonly StepDraft[]): Map<Value, number[]> {
  const readers = new Map<Value, number[]>();
  for (const [index, { inputs }] of drafts.entries()) {
    for (const input of inputs) readers.get(input)?.push(index) ?? readers.set(input, [index]);
  }
  return readers;
}

/** The position of the draft that writes each value. */
export const writersIn = (drafts: readonly StepDraft[]): Map<Value, number> =>
  new Map(drafts.flatMap(({ outputs }, index) => outputs.map((output) => [output, index] as const)));
