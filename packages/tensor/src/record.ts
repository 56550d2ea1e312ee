import {
  cast,
  type DType,
  invalid,
  isFloat,
  isHalf,
  literal,
  type Scalar,
  SinterError,
  show,
  type Value,
  withRangeChecks,
} from '@sinter/core';
import { type Runtime, settings } from '@sinter/runtime';
import { checkScalar, ifGiven, isScalar } from './arguments.js';
import { autocastDtype } from './autocast.js';
import { currentRuntime } from './device.js';
import { promoted } from './promotion.js';
import { tensorsOf } from './tapes.js';
import { handleOf, Tensor } from './tensor.js';

/** A tensor, or a plain number that takes the dtype of the tensor beside it. */
export type Operand = Tensor | number | bigint;

/** Turns the arguments of one op into values of the graph. */
export class Recording {
  /** The tensors and numbers that the op has read. */
  readonly operandsRead: Value[] = [];
  private readonly temporaries: Value[] = [];

  constructor(
    private readonly op: string,
    readonly runtime: Runtime,
  ) {}

  tensor(given: Tensor): Value {
    const { runtime, value } = handleOf(this.op, given);
    if (runtime === this.runtime) return this.read(value);
    const places = `${this.runtime.name} and ${runtime.name}`;
    return invalid(
      this.op,
      `its tensors must be on one device, but they are on ${places}; move one with to(x, device)`,
    );
  }

  /** Outside `compile` a number is data, so that one which changes from call to call compiles nothing new. */
  number(given: Scalar, dtype: DType): Value {
    const x = checkScalar(this.op, given, dtype);
    return this.read(this.runtime.tracing ? literal(x, dtype) : this.temporary(this.runtime.scalar(x, dtype)));
  }

  /** The tensor of an optional argument. */
  optional(given: Tensor | undefined): Value | undefined {
    return ifGiven(given, (tensor) => this.tensor(tensor));
  }

  /** An operand of a contraction, which `autocast` narrows. */
  factor(given: Tensor): Value {
    const value = this.tensor(given);
    const narrow = autocastDtype();
    return narrow && isFloat(value.dtype) && value.dtype !== 'float64' ? cast(value, narrow) : value;
  }

  /** What is summed or multiplied at length, which `autocast` widens. */
  terms(given: Tensor): Value {
    const value = this.tensor(given);
    return autocastDtype() && isHalf(value.dtype) ? cast(value, 'float32') : value;
  }

  /** Tensors that are `promoted` to one dtype. Under `autocast`, 16-bit ones that meet another float are widened. */
  alike(given: readonly Tensor[], numbers?: readonly Scalar[]): Value[] {
    const values = promoted(
      given.map((tensor) => this.tensor(tensor)),
      numbers,
    );
    if (values.every(({ dtype }) => dtype === values[0].dtype) || !autocastDtype()) return values;
    return promoted(values.map((value) => (isHalf(value.dtype) ? cast(value, 'float32') : value)));
  }

  /** As `alike`, with numbers among the tensors. */
  operands(...given: Operand[]): Value[] {
    const values = this.alike(given.filter((operand) => !isScalar(operand)) as Tensor[], given.filter(isScalar));
    const dtype = values[0]?.dtype ?? 'float32';
    let next = 0;
    return given.map((operand) => (isScalar(operand) ? this.number(operand, dtype) : values[next++]));
  }

  /** Releases a held value once the op is recorded. */
  temporary(value: Value): Value {
    this.temporaries.push(value);
    return value;
  }

  end(): void {
    for (const value of this.temporaries) this.runtime.release(value);
  }

  private read(value: Value): Value {
    this.operandsRead.push(value);
    return value;
  }
}

/** An error from a part of a composite op names that part, which the user never called. */
function inUsersTerms(error: unknown, op: string, operands: readonly unknown[]): unknown {
  if (!(error instanceof SinterError) || error.message.startsWith(`${op}:`)) return error;
  const types = operands.flatMap((x) => (x instanceof Tensor ? [x.dtype + show(x.shape)] : []));
  const given = types.length > 0 ? `; it was given ${types.join(', ')}` : '';
  return new SinterError(error.code, `${op}: ${error.message.replace(/^\w+: /, '')}${given}`, { cause: error });
}

/** Records one op with several results, on the device of the first tensor among `operands`. */
export function recordMany(
  op: string,
  operands: readonly unknown[],
  build: (from: Recording) => readonly Value[],
): Tensor[] {
  const runtime = operands.find((operand) => operand instanceof Tensor)?.handle.runtime ?? currentRuntime();
  const recording = new Recording(op, runtime);
  try {
    const results = build(recording);
    return tensorsOf(runtime, settings().checkRange ? withRangeChecks(op, recording.operandsRead, results) : results);
  } catch (error) {
    throw inUsersTerms(error, op, operands);
  } finally {
    recording.end();
  }
}

/** As `recordMany`, for one result. */
export const record = (op: string, operands: readonly unknown[], build: (from: Recording) => Value): Tensor =>
  recordMany(op, operands, (from) => [build(from)])[0];

/** Records an op that takes one tensor. */
export const recordOn = (op: string, x: Tensor, build: (value: Value) => Value): Tensor =>
  record(op, [x], (from) => build(from.tensor(x)));
