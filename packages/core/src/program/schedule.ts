import { behindReshapes, extract, type FlatGraph, flatten, type Graph } from '../graph.js';
import { fuse, type Group, standsAlone } from '../passes/fuse.js';
import { joinRows } from '../passes/join-rows.js';
import { mergeGroups } from '../passes/merge-groups.js';
import { planMemory } from '../passes/plan-memory.js';
import { byteLengthOf, parameter, Value } from '../value.js';
import { bucketOf, type Place, type Program } from './format.js';

/** A program, and for each of its inputs the parameter of the graph that it is. Unused parameters are left out. */
export interface Stage {
  readonly program: Program;
  readonly inputs: readonly number[];
}

interface Task {
  readonly body: FlatGraph;
  readonly inputs: readonly Value[];
  readonly outputs: readonly Value[];
}

/** Each output needs memory of its own, so one that is a parameter or a repeat becomes a copy. */
function distinctOutputs(outputs: readonly Value[]): Value[] {
  const taken = new Set<Value>();
  return outputs.map(behindReshapes).map((value) => {
    const shared = value.op.kind === 'parameter' || taken.has(value);
    taken.add(value);
    return shared ? new Value({ kind: 'broadcast' }, [value], value.shape, value.dtype) : value;
  });
}

function taskOf(group: Group, needed: ReadonlySet<Value>): Task {
  const [first] = group.stored;
  if (standsAlone(first.op)) {
    const parameters = first.inputs.map((input) => parameter(input));
    const body = flatten({ parameters, outputs: [new Value(first.op, parameters, first.shape, first.dtype)] });
    return { body, inputs: first.inputs.map(behindReshapes), outputs: [first] };
  }
  const inputs = [...group.reads.keys()];
  const outputs = group.stored.filter((value) => needed.has(value));
  return { body: flatten(extract(inputs, outputs, (input) => parameter(input))), inputs, outputs };
}

/** Leaves room in a convolution's operands for the rest of its batch's bucket. */
function capacitiesOf(tasks: readonly Task[]): Map<Value, number> {
  const capacities = new Map<Value, number>();
  for (const { inputs, outputs } of tasks) {
    const [y] = outputs;
    if (y.op.kind !== 'conv') continue;
    for (const value of [inputs[0], y, ...(y.op.epilogue.residual ? inputs.slice(-1) : [])]) {
      const bytes = (byteLengthOf(value) / y.shape[0]) * bucketOf(y.shape[0]);
      capacities.set(value, Math.max(bytes, capacities.get(value) ?? 0));
    }
  }
  return capacities;
}

/** Fuses a graph into steps, and gives every value that reaches memory a place. */
export function schedule(graph: Graph): Stage {
  const outputs = distinctOutputs(graph.outputs);
  const groups = joinRows(mergeGroups(fuse(outputs.filter(({ size }) => size > 0))));
  const needed = new Set([...outputs, ...groups.flatMap(({ reads }) => [...reads.keys()])]);
  const tasks = groups.map((group) => taskOf(group, needed));

  const inputs = graph.parameters.flatMap((value, index) => (needed.has(value) ? [index] : []));
  const places = new Map<Value, Place>();
  for (const [index, source] of inputs.entries()) places.set(graph.parameters[source], { kind: 'input', index });
  for (const [index, value] of outputs.entries()) places.set(value, { kind: 'output', index });

  const capacities = capacitiesOf(tasks);
  const lifetimes = new Map<Value, { bytes: number; first: number; last: number }>();
  for (const [step, task] of tasks.entries()) {
    for (const value of [...task.inputs, ...task.outputs]) {
      if (places.has(value)) continue;
      const first = lifetimes.get(value)?.first ?? step;
      lifetimes.set(value, { bytes: capacities.get(value) ?? byteLengthOf(value), first, last: step });
    }
  }
  const { offsets, arenaBytes } = planMemory([...lifetimes.values()]);
  for (const [i, value] of [...lifetimes.keys()].entries()) places.set(value, { kind: 'arena', offset: offsets[i] });

  const ids = new Map([...places.keys()].map((value, id) => [value, id]));
  const idsOf = (values: readonly Value[]): number[] => values.map((value) => ids.get(value) as number);
  const buffers = [...places].map(([value, place]) => {
    const bytes = byteLengthOf(value);
    return { bytes, capacity: lifetimes.get(value)?.bytes ?? bytes, place };
  });
  const steps = tasks.map((task) => ({ body: task.body, inputs: idsOf(task.inputs), outputs: idsOf(task.outputs) }));
  return { program: { buffers, steps, arenaBytes }, inputs };
}
