import {
  applyCall,
  type Coroutine,
  checkShape,
  complete,
  dimsOf,
  extract,
  flatten,
  inlineCalls,
  listingOf,
  type Policy,
  parameter,
  type Role,
  type SymbolicType,
  type TensorType,
  traverse,
  type Value,
  within,
} from '@sinter/core';
import type { Admission } from '../evaluation/admission.js';
import type { Evaluator } from '../evaluation/evaluator.js';
import { Cell, cellOf, type Ledger, type Trace } from '../evaluation/ledger.js';
import { CompiledFunction, type Linkage } from './compiled-function.js';
import { GraphPrograms, type TracedGraph } from './graph-programs.js';
import { OpenFunction } from './open-function.js';
import type { PlanContext } from './plan.js';
import { GraphFamily, RecordedGraph } from './recorded-graphs.js';

/** Lets traced work take inputs that it finds only as it goes, such as a frontend's variables. */
export interface FoundInputs {
  /** A placeholder for one more input, after all earlier ones. A `weight` keeps its transforms until it changes. */
  add(type: TensorType | SymbolicType, role: Role): Value;
  /**
   * Says that the output at this index replaces `input`, which is then no weight. A run may overwrite that input if the
   * caller's one handle is all that can reach it, so the caller must release the handle straight after the run.
   */
  replace(input: Value, output: number): void;
}

export type Traceable = (inputs: readonly Value[], found: FoundInputs) => readonly Value[];

export type PausingTraceable = (...given: Parameters<Traceable>) => Coroutine<readonly Value[]>;

// A generator function that is made for each call would be kept in V8's old generation, and with it the whole trace.
function* withoutPause(work: Traceable, ...given: Parameters<Traceable>): Coroutine<readonly Value[]> {
  yield;
  return work(...given);
}

export const atOnce = (work: Traceable): PausingTraceable => withoutPause.bind(undefined, work);

/** What a trace gives. All of its values are held. */
interface Traced {
  readonly inputs: readonly Value[];
  /** One for each input. */
  readonly roles: readonly Role[];
  /** The other leaves that the work used. */
  readonly others: readonly Value[];
  readonly outputs: readonly Value[];
  /** Every value that the outputs need. */
  readonly needed: readonly Value[];
  readonly updates: readonly { readonly input: number; readonly output: number }[];
}

/** Records traced work again, as one lazy node, on values of the types that it was traced for. */
export type Recording = (inputs: readonly Value[]) => Value[];

const typesOf = (values: readonly Value[]): TensorType[] => values.map(({ shape, dtype }) => ({ shape, dtype }));

/** Turns functions into programs, by calling them on placeholders. */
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

  compile(work: Traceable, types: readonly TensorType[], policy: Policy, shared?: GraphFamily): CompiledFunction {
    return complete(
      this.trace(atOnce(work), types, ({ inputs, roles, others, outputs, needed, updates }) => {
        const captured = this.linkage.resolve(others);
        const allRoles = [...roles, ...others.map((): Role => 'weight')];
        const listing = listingOf({ parameters: [...inputs, ...others], outputs }, allRoles, needed);
        const family = shared ?? new GraphFamily(this.context, 'A compiled function');
        const recorded = new RecordedGraph(family, listing, policy, updates);
        const own = shared ? undefined : family;
        return new CompiledFunction(this.linkage, recorded, typesOf(inputs), typesOf(outputs), captured, own);
      }),
    );
  }

  open(label: string, policy: Policy): OpenFunction {
    return new OpenFunction(this.linkage, new GraphPrograms(this.context, policy, label));
  }

  /** The graph of work that may pause, and whose sizes may be symbolic. */
  graphOf(work: PausingTraceable): Coroutine<TracedGraph> {
    return this.trace(work, [], ({ inputs, roles, others, outputs, updates }) => {
      const captured = this.linkage.resolve(others).map((storage) => storage.retain());
      const roleAt = (index: number): Role => roles[index] ?? 'weight';
      const graph = extract([...inputs, ...others], outputs, (value, index) => parameter(value, roleAt(index)));
      return { graph, updates, captured };
    });
  }

  record(work: Traceable, types: readonly TensorType[]): Recording | undefined {
    const finish = ({ inputs, others, outputs }: Traced): Recording | undefined => {
      // What the host holds needs no handle to stay valid.
      const isConstant = (value: Value): boolean =>
        cellOf(value).storage?.role !== 'weight' && !!cellOf(value).storage?.host;
      const graph = inlineCalls(extract([...inputs, ...others], outputs, (value) => parameter(value)));
      const repeatable = traverse(graph.outputs).every(({ op }) => op.kind !== 'check' && op.kind !== 'random');
      if (!repeatable || !others.every(isConstant)) return undefined;
      const op = { kind: 'call', body: flatten(graph) } as const;
      return (given) => applyCall(op, [...given, ...others]);
    };
    return complete(this.trace(atOnce(work), types, finish));
  }

  /** The tracer is active only while the work runs, and not while it pauses. */
  private trace<Result>(
    work: PausingTraceable,
    types: readonly TensorType[],
    finish: (traced: Traced) => Result,
  ): Coroutine<Result> {
    const actively = <Step>(stretch: () => Step): Step => {
      this.depth++;
      try {
        return stretch();
      } finally {
        this.depth--;
      }
    };
    return within(actively, this.follow(work, types, finish));
  }

  private *follow<Result>(
    work: PausingTraceable,
    types: readonly TensorType[],
    finish: (traced: Traced) => Result,
  ): Coroutine<Result> {
    for (const { shape } of types) checkShape('compile', shape);
    const token: Trace = { open: true };
    const held: Value[] = [];
    const places = new Map<Value, number>();
    const roles: Role[] = [];
    const updates: { input: number; output: number }[] = [];
    const found: FoundInputs = {
      add: (type, role) => {
        const value = this.placeholder(type, token);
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
    try {
      const outputs = yield* work(given, found);
      for (const output of outputs) held.push(this.admission.hold(output));
      const needed = traverse(outputs);
      const others = needed.filter((value) => value.op.kind === 'parameter' && !places.has(value));
      return finish({ inputs: [...places.keys()], roles, others, outputs, needed, updates });
    } finally {
      token.open = false;
      for (const value of held) this.ledger.dropHandle(value);
    }
  }

  private placeholder(type: TensorType | SymbolicType, trace: Trace): Value {
    const value = parameter({ dims: [...dimsOf(type)], dtype: type.dtype });
    value.record = Object.assign(new Cell(this.ledger), { trace });
    this.ledger.addHandle(value);
    return value;
  }
}
