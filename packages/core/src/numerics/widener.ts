import { type DType, isHalf } from '../dtype.js';
import { inOrder } from '../graph.js';
import { isContraction, type Op } from '../op.js';
import { commutesWithRounding } from '../passes/narrowed-values.js';
import { narrowed } from '../passes/precision.js';
import { cast, widen } from '../primitives/elementwise.js';
import { literal } from '../primitives/sources.js';
import { Value } from '../value.js';

const COMPUTING: readonly Op['kind'][] = ['elementwise', 'reduce', 'scan', 'argsort', 'fold', 'scatter'];

/**
 * For a host whose 16-bit models round only where they say so. It rebuilds each op in float32, and leaves the result
 * with its own dtype as a cast, which the next op looks behind. Contractions still read and write 16 bits.
 */
export class Widener {
  /** For each such cast, what it rounds. */
  private readonly unrounded = new Map<Value, Value>();

  /** `results`, rebuilt from `operands` with nothing rounded on the way. */
  apply(operands: readonly Value[], results: readonly Value[]): Value[] {
    const copies = new Map(operands.map((operand) => [operand, operand]));
    const copyOf = (value: Value): Value => copies.get(value) ?? value;
    for (const value of inOrder(results, (each) => copies.has(each))) {
      if (!copies.has(value)) copies.set(value, this.rebuilt(value, value.inputs.map(copyOf)));
    }
    return results.map(copyOf);
  }

  /** The same elements, as a value that later ops do not look behind. */
  rounded(value: Value): Value {
    const source = this.unrounded.get(value);
    return source ? narrowed(source, value.dtype) : value;
  }

  /** Literals and broadcasts stay what they are, since the passes look for them. */
  private wide(value: Value): Value {
    const { op, inputs, dims, dtype } = value;
    const known = this.unrounded.get(value);
    if (known || !isHalf(dtype)) return known ?? value;
    if (op.kind === 'literal') return literal(op.value, 'float32');
    const staysOutside = op.kind === 'broadcast' || (op.kind === 'reshape' && value.numel === 1);
    return staysOutside ? new Value(op, [this.wide(inputs[0])], dims, 'float32') : widen(value);
  }

  private provisionally(wide: Value, dtype: DType): Value {
    if (!isHalf(dtype)) return cast(wide, dtype);
    const value = narrowed(wide, dtype);
    this.unrounded.set(value, wide);
    return value;
  }

  private rebuilt(value: Value, inputs: readonly Value[]): Value {
    const { op, dims, dtype } = value;
    const isSame = inputs.every((input, i) => input === value.inputs[i]);
    const asItIs = (): Value => (isSame ? value : new Value(op, inputs, dims, dtype));
    const wideType = isHalf(dtype) ? 'float32' : dtype;
    if (op.kind === 'cast') {
      const involvesHalf = isHalf(dtype) || isHalf(inputs[0].dtype);
      return involvesHalf ? this.provisionally(cast(this.wide(inputs[0]), wideType), dtype) : asItIs();
    }
    if (!inputs.some((input) => isHalf(input.dtype))) return asItIs();
    const needsWidth = commutesWithRounding(value)
      ? inputs.some((input) => this.unrounded.has(input))
      : COMPUTING.includes(op.kind) || isContraction(op);
    if (!needsWidth) return asItIs();
    const math = dtype === 'float16' ? 'fp16' : 'bf16';
    const wideOp: Op = isContraction(op) && op.math === 'auto' ? { ...op, math } : op;
    const operands = inputs.map((input) => this.wide(input));
    return this.provisionally(new Value(wideOp, operands, dims, wideType), dtype);
  }
}
