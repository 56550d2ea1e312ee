import { behindReshapes, type Graph } from '../graph.js';
import { fuse } from '../passes/fuse.js';
import { joinRows } from '../passes/join-rows.js';
import { mergeGroups } from '../passes/merge-groups.js';
import { type Job, LANES, lengthOf, overlap, soonestFirst } from '../passes/overlap.js';
import { DEFAULT_POLICY } from '../policy.js';
import { byteLengthOf, Value } from '../value.js';
import { type Arena, planArena } from './arena.js';
import type { Program, ProgramBuffer, Update } from './format.js';
import { canOverwrite, readersIn, type Task, taskOf, writersIn } from './tasks.js';
import { workIn } from './work.js';

/** A program, and for each of its inputs the parameter of the graph that it is. Unused parameters are left out. */
export interface Stage {
  readonly program: Program;
  readonly inputs: readonly number[];
}

/** Lanes must be expected to save this share of the time, for at most this much more memory. */
const LEAST_GAIN = 0.04;
const MOST_GROWTH = 1.1;
const FREE_GROWTH = 64 << 20;
const LEAST_OVERLAPPED = 8;

/** Each output needs memory of its own, so one that is a parameter or a repeat becomes a copy. */
function distinctOutputs(outputs: readonly Value[]): Value[] {
  const taken = new Set<Value>();
  return outputs.map(behindReshapes).map((value) => {
    const shared = value.op.kind === 'parameter' || taken.has(value);
    taken.add(value);
    return shared ? new Value({ kind: 'broadcast' }, [value], value.shape, value.dtype) : value;
  });
}

/** One lane, unless several are expected to pay. */
function arrange(tasks: readonly Task[], jobs: readonly Job[], outside: ReadonlyMap<Value, number>): Arena {
  const serial = planArena(tasks, overlap(jobs, 1), outside);
  if (tasks.length < LEAST_OVERLAPPED) return serial;
  let best = serial;
  // The order of recording keeps lifetimes short. The other lets a later chain run beside an earlier one.
  for (const turns of [jobs.keys(), soonestFirst(jobs)]) {
    const slots = overlap(jobs, LANES, turns);
    if (lengthOf(slots) > (1 - LEAST_GAIN) * lengthOf(best.slots)) continue;
    const spread = planArena(tasks, slots, outside);
    if (spread.bytes <= MOST_GROWTH * serial.bytes + FREE_GROWTH) best = spread;
  }
  return best;
}

/**
 * Fuses a graph into steps, and gives every value that reaches memory a place. `wanted` has positions among the graph's
 * parameters and outputs; the program keeps those of them that it can do in place.
 */
export function schedule(graph: Graph, policy = DEFAULT_POLICY, wanted: readonly Update[] = []): Stage {
  const outputs = distinctOutputs(graph.outputs);
  const roots = outputs.filter(({ size }) => size > 0);
  const groups = policy.fusion ? joinRows(mergeGroups(fuse(roots))) : fuse(roots, false);
  const needed = new Set([...outputs, ...groups.flatMap(({ reads }) => [...reads.keys()])]);
  const tasks = groups.map((group) => taskOf(group, needed));
  const inputs = graph.parameters.flatMap((value, index) => (needed.has(value) ? [index] : []));
  const outside = new Map([...inputs.map((index) => graph.parameters[index]), ...outputs].map((x, id) => [x, id]));

  const [readers, writers] = [readersIn(tasks), writersIn(tasks)];
  const jobs = tasks.map((task) => ({
    work: workIn(task.body),
    needs: task.inputs.flatMap((input) => writers.get(input) ?? []),
  }));
  const updates = wanted.flatMap(({ input, output }) => {
    const [before, after] = [graph.parameters[input], outputs[output]];
    const [reading, writer] = [readers.get(before), writers.get(after)];
    if (!reading || writer === undefined || reading[reading.length - 1] > writer) return [];
    if (!canOverwrite(tasks[writer], before, after)) return [];
    jobs[writer].needs.push(...reading.filter((reader) => reader !== writer));
    return [{ input: outside.get(before) as number, output }];
  });

  const arena = arrange(tasks, jobs, outside);
  const idsOf = (values: readonly Value[]): number[] =>
    values.map((value) => outside.get(value) ?? outside.size + (arena.homes.get(value) as number));
  const given = [...outside].map(([value, id]): ProgramBuffer => {
    const bytes = byteLengthOf(value);
    const isInput = id < inputs.length;
    return {
      bytes,
      capacity: bytes,
      place: { kind: isInput ? 'input' : 'output', index: isInput ? id : id - inputs.length },
    };
  });
  const steps = arena.slots.map(({ job, lane }) => {
    const task = tasks[job];
    return { body: task.body, inputs: idsOf(task.inputs), outputs: idsOf(task.outputs), lane };
  });
  return {
    program: { buffers: [...given, ...arena.buffers], steps, arenaBytes: arena.bytes, updates, policy },
    inputs,
  };
}
