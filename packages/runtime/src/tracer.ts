import { checkShape, extract, type Precision, parameter, type TensorType, traverse, type Value } from '@sinter/core';
import type { Admission } from './admission.js';
import { CompiledFunction, type Linkage } from './compiled-function.js';
import type { Evaluator } from './evaluator.js';
import { Cell, type Ledger, type Trace } from './ledger.js';
import { Plan, type PlanContext } from './plan.js';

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

  compile(
    trace: (inputs: readonly Value[]) => readonly Value[],
    types: readonly TensorType[],
    precision: Precision,
  ): CompiledFunction {
    for (const { shape } of types) checkShape('compile', shape);
    const token: Trace = { open: true };
    const inputs = types.map((type) => this.standIn(type, token));
    const held = [...inputs];
    this.depth++;
    try {
      const outputs = trace(inputs);
      for (const output of outputs) held.push(this.admission.hold(output));
      const given = new Set(inputs);
      const others = traverse(outputs).filter((value) => value.op.kind === 'parameter' && !given.has(value));
      const captured = this.linkage.resolve(others);
      const graph = extract([...inputs, ...others], outputs, (value) =>
        parameter(value, given.has(value) ? 'input' : 'weight'),
      );
      const plan = new Plan(this.context, graph, precision);
      return new CompiledFunction(this.linkage, plan, typesOf(inputs), typesOf(outputs), captured);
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
