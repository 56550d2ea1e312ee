// Gradient checkpointing. The function is called once: its ops are noted, and recorded again in the backward pass. So the
// second time has the same random keys, modes and variables as the first, and no side effects.

import { after, type Op, Tape, traverse, Value } from '@sinter/core';
import type { Runtime } from '@sinter/runtime';
import { checkSynchronous, innerScope } from './scope.js';
import {
  type Cotangents,
  type Forward,
  isAdmitted,
  isTaping,
  type Placed,
  placed,
  type Recorder,
  type RuledStep,
  tensorAt,
  tensorsOf,
  withGradient,
  withTape,
} from './tapes.js';
import { handleOf, type Tensor } from './tensor.js';
import { tensorsOfTree, withTensors } from './tree.js';

/** One op's primitives as they were recorded. The runtime may since have swapped their values' own ops and inputs. */
interface OpsStep {
  readonly runtime: Runtime;
  readonly nodes: readonly { readonly op: Op; readonly inputs: readonly Value[]; readonly y: Value }[];
  readonly roots: readonly Value[];
}

/** The work of one call of a checkpointed function. */
class Segment implements Recorder {
  /** What it read and did not make, which is all that is kept of it. */
  readonly inputs: Placed[] = [];
  private readonly steps: (OpsStep | RuledStep)[] = [];
  private readonly known = new Set<Value>();

  noteOps(runtime: Runtime, roots: readonly Value[]): readonly Value[] {
    const reached = traverse(roots, isAdmitted);
    const nodes = reached.filter((y) => !isAdmitted(y)).map((y) => ({ op: y.op, inputs: y.inputs, y }));
    for (const { y } of nodes) this.known.add(y);
    this.steps.push({ runtime, nodes, roots });
    return this.read(reached.map((value) => ({ runtime, value })));
  }

  noteStep(step: RuledStep): readonly Value[] {
    for (const { value } of step.outputs) this.known.add(value);
    this.steps.push(step);
    return this.read([...step.inputs, ...step.results]);
  }

  /** Adds those that are new to it to its inputs, and gives them. */
  read(list: readonly Placed[]): Value[] {
    const { known, inputs } = this;
    const first = inputs.length;
    for (const item of list) if (known.size < known.add(item.value).size) inputs.push(item);
    return inputs.slice(first).map(({ value }) => value);
  }

  /** Records the work again with `sources` as its inputs, and gives what stands for `results`. */
  replay(sources: readonly Value[], results: readonly Placed[]): Value[] {
    const copies = new Map(this.inputs.map(({ value }, i) => [value, sources[i]]));
    const copyOf = (value: Value): Value => copies.get(value) as Value;
    const placedCopies = (list: readonly Placed[]): Placed[] =>
      list.map(({ runtime, value }) => ({ runtime, value: copyOf(value) }));
    for (const step of this.steps) {
      if ('rule' in step) {
        const outputs = withGradient(placedCopies(step.inputs), placedCopies(step.results), step.rule);
        for (const [i, { value }] of step.outputs.entries()) copies.set(value, outputs[i].own.value);
      } else {
        for (const { op, inputs, y } of step.nodes) copies.set(y, new Value(op, inputs.map(copyOf), y.dims, y.dtype));
        tensorsOf(step.runtime, step.roots.map(copyOf));
      }
    }
    return results.map(({ value }) => copyOf(value));
  }
}

/** The inputs as values of their own, which wait for `dy`. Scalars do not, since no large value follows from them alone. */
function delayed(inputs: readonly Tensor[], dy: Tensor): Tensor[] {
  const { runtime, value: earlier } = handleOf('checkpoint', dy);
  const waiting = inputs.filter(
    ({ own, ndim, size }) => own.runtime === runtime && ndim > 0 && size > 0 && dy.size > 0,
  );
  if (waiting.length === 0) return [...inputs];
  const values = after(
    earlier,
    waiting.map(({ own }) => own.value),
  );
  const copies = new Map(tensorsOf(runtime, values).map((copy, i) => [waiting[i], copy]));
  return inputs.map((input) => copies.get(input) ?? input);
}

function backThrough(segment: Segment, results: readonly Placed[], dys: Cotangents, forward: Forward): Cotangents {
  const largest = dys.filter((dy) => dy !== undefined).reduce((a, b) => (b.size > a.size ? b : a));
  const sources = delayed(forward.inputs, largest).map(({ own }) => own);
  const wanted = sources.filter((_, i) => forward.wanted[i]);
  const tape = new Tape(wanted.map(({ value }) => value));
  return withTape(
    tape,
    () =>
      segment.replay(
        sources.map(({ value }) => value),
        results,
      ),
    (outputs) => {
      const gradients = tape.gradients(
        outputs,
        dys.map((dy) => dy?.own.value),
      );
      let next = 0;
      return sources.map(({ runtime }, i) => {
        const value = forward.wanted[i] ? gradients[next++] : undefined;
        return value && tensorAt({ runtime, value });
      });
    },
  );
}

/**
 * Makes a function that gives what `fn` gives, but keeps none of its intermediates for the backward pass, which computes
 * them again, with the same random draws. It saves memory for the price of a second forward pass.
 *
 * `fn` runs in a scope, and gives tensors, alone or in arrays and plain objects. Gradients flow through those to all
 * that it reads, be it an argument, a parameter or a tensor that it closes over.
 *
 * @example
 * for (const block of blocks) x = sn.checkpoint((input: sn.Tensor) => block.forward(input))(x);
 */
export function checkpoint<Args extends unknown[], Result>(fn: (...args: Args) => Result): (...args: Args) => Result {
  const op = 'checkpoint';
  checkSynchronous(op, fn);
  return (...args) =>
    innerScope(() => {
      if (!isTaping()) return fn(...args);
      const segment = new Segment();
      return withTape(
        segment,
        () => fn(...args),
        (result) => {
          const results = tensorsOfTree(op, 'the result', result).map((tensor) => placed(op, tensor));
          segment.read(results);
          const backward = (dys: Cotangents, forward: Forward): Cotangents =>
            backThrough(segment, results, dys, forward);
          return withTensors(result, withGradient(segment.inputs, results, { readsValues: true, backward }));
        },
      );
    });
}
