import { isFloat } from '../dtype.js';
import { SinterError } from '../errors.js';
import { inflate, traverse } from '../graph.js';
import type { Op, OpOf } from '../op.js';
import { type DecomposedKind, decomposeFused } from '../passes/decompose-fused.js';
import { applyCall, traceCall } from '../primitives/calls.js';
import { add } from '../primitives/elementwise.js';
import { identity } from '../primitives/views.js';
import { Value } from '../value.js';
import { CONTRACTION_RULES } from './contraction-rules.js';
import { ELEMENTWISE_RULES } from './elementwise-rules.js';
import { HAND_WRITTEN, inPlaces } from './hand-written.js';
import { MOVEMENT_RULES } from './movement-rules.js';
import { REDUCTION_RULES } from './reduction-rules.js';
import type { Gradients, Recorded, Rule, Rules } from './rule.js';

/** These have no float input, or no float result. */
type ConstantKind = 'parameter' | 'literal' | 'size' | 'iota' | 'random' | 'argsort';

// A user's kernel is always behind a foreign step.
const RULES: Rules<Exclude<Op['kind'], ConstantKind | DecomposedKind | 'kernel' | 'stateScan' | 'call' | 'pick'>> = {
  ...ELEMENTWISE_RULES,
  ...MOVEMENT_RULES,
  ...REDUCTION_RULES,
  ...CONTRACTION_RULES,
};

/**
 * Work whose gradient is not that of its primitives, such as a copy between devices. `back` also sees the gradients
 * still to be used.
 */
interface Foreign {
  readonly inputs: readonly Value[];
  readonly outputs: readonly Value[];
  back(dys: Gradients, outstanding: ReadonlyMap<Value, Value>): Gradients;
}

/** The results of a call that have gradients, and those gradients. */
interface Picked {
  readonly outputs: (Value | undefined)[];
  readonly dys: (Value | undefined)[];
}

/** Notes the primitives that follow from some values, and works back through them. */
export class Tape {
  private readonly steps: (Recorded | Foreign)[] = [];
  private readonly followed: Set<Value>;

  constructor(private readonly sources: readonly Value[]) {
    this.followed = new Set(sources.filter(({ dtype }) => isFloat(dtype)));
  }

  follows(value: Value): boolean {
    return this.followed.has(value);
  }

  /**
   * Notes the work on the way to `roots`, which must come before the runtime takes it in. It does not look behind a
   * value that `isOld`. It gives the values that `gradients` may use.
   */
  note(roots: readonly Value[], isOld: (value: Value) => boolean): Value[] {
    const used: Value[] = [];
    const isKnown = (value: Value): boolean => isOld(value) || this.followed.has(value);
    for (const y of traverse(roots, isKnown)) {
      const { op, inputs } = y;
      if (!isFloat(y.dtype) || isKnown(y) || !inputs.some((input) => this.followed.has(input))) continue;
      this.followed.add(y);
      this.steps.push({ op, inputs, y });
      used.push(y, ...inputs);
    }
    return used;
  }

  noteForeign(step: Foreign): void {
    for (const y of step.outputs) if (isFloat(y.dtype)) this.followed.add(y);
    this.steps.push(step);
  }

  /** The gradient of each source, given the gradients `dys` of `outputs`. */
  gradients(outputs: readonly Value[], dys: Gradients): Gradients {
    const totals = new Map<Value, Value>();
    const calls = new Map<Value, Picked>();
    const credit = (value: Value, gradient: Value | undefined): void => {
      if (!gradient || !this.followed.has(value)) return;
      const earlier = totals.get(value);
      totals.set(value, earlier ? add(earlier, gradient) : gradient);
    };
    const creditAll = (values: readonly Value[], gradients: Gradients): void => {
      for (let i = 0; i < values.length; i++) credit(values[i], gradients[i]);
    };

    creditAll(outputs, dys);
    for (let at = this.steps.length - 1; at >= 0; at--) {
      const step = this.steps[at];
      if ('back' in step) {
        const given = step.outputs.map((output) => totals.get(output));
        if (given.some(Boolean)) creditAll(step.inputs, step.back(given, totals));
        for (const output of step.outputs) totals.delete(output);
        continue;
      }
      const { inputs, y } = step;
      const dy = totals.get(y);
      if (step.op.kind === 'call') {
        const picked = calls.get(y);
        if (!picked) continue;
        creditAll(inputs, throughCall(step.op, inputs, picked));
        for (const output of picked.outputs) if (output) totals.delete(output);
      } else if (!dy) {
        continue;
      } else if (step.op.kind === 'pick') {
        const picked = calls.get(inputs[0]) ?? { outputs: [], dys: [] };
        calls.set(inputs[0], picked);
        picked.outputs[step.op.output] = y;
        picked.dys[step.op.output] = dy;
        continue;
      } else if (step.op.kind in RULES) {
        const rule = RULES[step.op.kind as keyof typeof RULES] as Rule<Op['kind']>;
        for (let i = 0; i < inputs.length; i++) if (this.followed.has(inputs[i])) credit(inputs[i], rule(dy, step, i));
      } else if (step.op.kind === 'stateScan') {
        throw new SinterError('UNSUPPORTED', 'linearAttention has no gradient');
      } else {
        const decomposed = (given: readonly Value[]): Value[] => [
          decomposeFused(new Value(step.op, given, y.shape, y.dtype)),
        ];
        creditAll(inputs, through(decomposed, inputs, [dy]));
      }
      totals.delete(y);
    }
    return this.sources.map((source) => totals.get(source));
  }
}

/** Describes `work` again and differentiates that. The compiler merges it with the first description. */
function through(
  work: (inputs: readonly Value[]) => readonly Value[],
  inputs: readonly Value[],
  dys: Gradients,
): Gradients {
  const sources = inputs.map(identity);
  const given = new Set(sources);
  const tape = new Tape(sources);
  const outputs = work(sources);
  tape.note(outputs, (value) => given.has(value));
  return tape.gradients(outputs, dys);
}

/** A call's gradient as a call, and the inputs that it has results for. */
interface BackwardCall {
  readonly op: OpOf<'call'>;
  readonly places: readonly boolean[];
}

/** For each call, by which of its results have gradients. */
const backwardCalls = new WeakMap<OpOf<'call'>, Map<string, BackwardCall>>();

function throughCall(op: OpOf<'call'>, inputs: readonly Value[], picked: Picked): Gradients {
  const reached = op.body.outputs.map((_, i) => picked.dys[i] !== undefined);
  const operands = [...inputs, ...[...picked.outputs, ...picked.dys].filter((value) => value !== undefined)];
  const known = backwardCalls.get(op) ?? new Map<string, BackwardCall>();
  const key = reached.join();
  let backward = known.get(key);
  if (!backward) {
    backward = traceBackward(op, operands, reached);
    backwardCalls.set(op, known.set(key, backward));
  }
  return inPlaces(backward.places, applyCall(backward.op, operands));
}

/** `operands` are the call's inputs, then the results that are `reached`, then their gradients. */
function traceBackward(op: OpOf<'call'>, operands: readonly Value[], reached: readonly boolean[]): BackwardCall {
  const count = op.body.parameters.length;
  let places: boolean[] = [];
  const backward = traceCall('a gradient', operands, (given) => {
    const inputs = given.slice(0, count);
    const dys = inPlaces(reached, given.slice((count + given.length) / 2));
    const body = (values: readonly Value[]): readonly Value[] => inflate(op.body, values).outputs;
    const kept = inPlaces(reached, given.slice(count));
    const outputs = (): Value[] => body(inputs).map((output, i) => kept[i] ?? output);
    const gradients = HAND_WRITTEN.get(op)?.(dys, inputs, outputs()) ?? through(body, inputs, dys);
    places = inputs.map((input, i) => isFloat(input.dtype) && gradients[i] !== undefined);
    return gradients.filter((_, i) => places[i]) as Value[];
  });
  return { op: backward, places };
}
