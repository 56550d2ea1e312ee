import {
  applyCall,
  checkShape,
  extract,
  flatten,
  inlineCalls,
  type Precision,
  parameter,
  type Role,
  type TensorType,
  traverse,
  type Value,
} from '@sinter/core';
import type { Admission } from './admission.js';
import { CompiledFunction, type Linkage } from './compiled-function.js';
import type { Evaluator } from './evaluator.js';
import { Cell, cellOf, type Ledger, type Trace } from './ledger.js';
import { Plan, type PlanContext } from './plan.js';

export type Traceable = (inputs: readonly Value[]) => readonly Value[];

/** Records traced work again, as one lazy node, on values of the types that it was traced for. */
export type Recording = (inputs: readonly Value[]) => Value[];

const typesOf = (values: readonly Value[]): TensorType[] => values.map(({ shape, dtype }) => ({ shape, dtype }));

/** Turns functions into programs, by calling them on stand-ins. */
export class Tracer {
  private depth = 0;
  private readonly linkage: Linkage;

  constructor(
    private readonly context: PlanContext,
    private readonly ledger: Ledger,
    private readonly admission: Admission,
    evaluator: Evaluator,
  ) {
    this.linkage = {
      resolve: (values) => evaluator.resolve(values),
      wrap: (type, storage) => admission.wrap(type, storage),
    };
  }

  get active(): boolean {
    return this.depth > 0;
  }

  compile(work: Traceable, types: readonly TensorType[], precision: Precision): CompiledFunction {
    return this.trace(work, types, (inputs, others, outputs) => {
      const captured = this.linkage.resolve(others);
      const roleAt = (index: number): Role => (index < inputs.length ? 'input' : 'weight');
      const graph = extract([...inputs, ...others], outputs, (value, index) => parameter(value, roleAt(index)));
      const plan = new Plan(this.context, graph, precision);
      return new CompiledFunction(this.linkage, plan, typesOf(inputs), typesOf(outputs), captured);
    });
  }

  record(work: Traceable, types: readonly TensorType[]): Recording | undefined {
    return this.trace(work, types, (inputs, others, outputs) => {
      // What the host holds needs no handle to stay valid.
      const isConstant = (value: Value): boolean =>
        cellOf(value).storage?.role !== 'weight' && !!cellOf(value).storage?.host;
      const graph = inlineCalls(extract([...inputs, ...others], outputs, (value) => parameter(value)));
      const repeatable = traverse(graph.outputs).every(({ op }) => op.kind !== 'check' && op.kind !== 'random');
      if (!repeatable || !others.every(isConstant)) return undefined;
      const op = { kind: 'call', body: flatten(graph) } as const;
      return (given) => applyCall(op, [...given, ...others]);
    });
  }

  /** `finish` gets the stand-ins, the other leaves that the work used, and its results, while all of them are held. */
  private trace<Result>(
    work: Traceable,
    types: readonly TensorType[],
    finish: (inputs: readonly Value[], others: readonly Value[], outputs: readonly Value[]) => Result,
  ): Result {
    for (const { shape } of types) checkShape('compile', shape);
    const token: Trace = { open: true };
    const inputs = types.map((type) => this.standIn(type, token));
    const held = [...inputs];
    this.depth++;
    try {
      const outputs = work(inputs);
      for (const output of outputs) held.push(this.admission.hold(output));
      const given = new Set(inputs);
      const others = traverse(outputs).filter((value) => value.op.kind === 'parameter' && !given.has(value));
      return finish(inputs, others, outputs);
    } finally {
      this.depth--;
      token.open = false;
      for (const value of held) this.ledger.dropHandle(value);
    }
  }

  private standIn({ shape, dtype }: TensorType, trace: Trace): Value {
    const value = parameter({ shape: [...shape], dtype });
    value.record = Object.assign(new Cell(this.ledger), { trace });
    this.ledger.addHandle(value);
    return value;
  }
}
