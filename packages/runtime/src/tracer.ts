import {
  applyCall,
  checkShape,
  extract,
  flatten,
  inlineCalls,
  type Policy,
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
import type { Series } from './series.js';

/** Lets traced work take inputs that it finds only as it goes, such as a face's variables. */
export interface FoundInputs {
  /** A stand-in for one more input, after all earlier ones. A `weight` keeps its transforms until it changes. */
  add(type: TensorType, role: 'input' | 'weight'): Value;
  /**
   * Says that the output at this index replaces `input`, which is then no weight. A run may overwrite that input if the
   * caller's one handle is all that can reach it, so the caller must release the handle straight after the run.
   */
  replace(input: Value, output: number): void;
}

export type Traceable = (inputs: readonly Value[], found: FoundInputs) => readonly Value[];

/** What a trace gives. All of its values are held. */
interface Traced {
  readonly inputs: readonly Value[];
  /** One for each input. */
  readonly roles: readonly Role[];
  /** The other leaves that the work used. */
  readonly others: readonly Value[];
  readonly outputs: readonly Value[];
  readonly updates: readonly { readonly input: number; readonly output: number }[];
}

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

  compile(
    work: Traceable,
    types: readonly TensorType[],
    policy: Precision | Partial<Policy>,
    series?: Series,
  ): CompiledFunction {
    return this.trace(work, types, ({ inputs, roles, others, outputs, updates }) => {
      const captured = this.linkage.resolve(others);
      const roleAt = (index: number): Role => roles[index] ?? 'weight';
      const graph = extract([...inputs, ...others], outputs, (value, index) => parameter(value, roleAt(index)));
      const plan = new Plan(this.context, graph, policy, updates, series);
      return new CompiledFunction(this.linkage, plan, typesOf(inputs), typesOf(outputs), captured);
    });
  }

  record(work: Traceable, types: readonly TensorType[]): Recording | undefined {
    return this.trace(work, types, ({ inputs, others, outputs }) => {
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

  private trace<Result>(work: Traceable, types: readonly TensorType[], finish: (traced: Traced) => Result): Result {
    for (const { shape } of types) checkShape('compile', shape);
    const token: Trace = { open: true };
    const held: Value[] = [];
    const places = new Map<Value, number>();
    const roles: Role[] = [];
    const updates: { input: number; output: number }[] = [];
    const found: FoundInputs = {
      add: (type, role) => {
        const value = this.standIn(type, token);
        held.push(value);
        places.set(value, roles.push(role) - 1);
        return value;
      },
      replace: (value, output) => {
        const input = places.get(value) as number;
        roles[input] = 'input';
        updates.push({ input, output });
      },
    };
    const given = types.map((type) => found.add(type, 'input'));
    this.depth++;
    try {
      const outputs = work(given, found);
      for (const output of outputs) held.push(this.admission.hold(output));
      const others = traverse(outputs).filter((value) => value.op.kind === 'parameter' && !places.has(value));
      return finish({ inputs: [...places.keys()], roles, others, outputs, updates });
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
