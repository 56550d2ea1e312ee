// Shape arithmetic on the host, for small tensors some of whose elements are symbolic sizes.

import {
  COMBINES,
  type Dim,
  type Dims,
  type DType,
  decode,
  dim,
  type ElementwiseName,
  encode,
  hasSymbolicAttributes,
  isArgReducer,
  isFloat,
  nameOf,
  type Op,
  parameter,
  representable,
  type Scalar,
  SinterError,
  type SymbolicType,
  type SymInt,
  traverse,
  Value,
} from '@sinter/core';
import { compute } from '@sinter/cpu';
import { cellOf } from '../evaluation/ledger.js';

export type Element = Scalar | SymInt;

const MAX_ELEMENTS = 1024;
/** A float32 holds every whole number up to this. */
const MAX_EXACT_FLOAT = 2 ** 24;
const MOVEMENTS: readonly Op['kind'][] = ['reshape', 'broadcast', 'transpose', 'slice', 'concat', 'gather'];
const ROUNDINGS: readonly ElementwiseName[] = ['floor', 'ceil', 'round', 'trunc'];

/** These give whole numbers for whole numbers, in any dtype. */
const ON_WHOLE_NUMBERS: Partial<Record<ElementwiseName, (a: Dim, b: Dim) => Dim>> = {
  add: dim.add,
  sub: dim.sub,
  mul: dim.mul,
  neg: (a) => dim.sub(0, a),
  abs: (a) => dim.max(a, dim.sub(0, a)),
  maximum: dim.max,
  minimum: dim.min,
  equal: (a, b) => Number(dim.equal(a, b)),
  notEqual: (a, b) => Number(!dim.equal(a, b)),
  less: (a, b) => Number(dim.less(a, b)),
  lessEqual: (a, b) => Number(dim.atMost(a, b)),
};

const asDim = (element: Element): Dim => (typeof element === 'bigint' ? Number(element) : element);
const areConstant = (elements: readonly Element[]): elements is readonly Scalar[] => !elements.some(dim.isSymbolic);

/** One primitive on the reference device, with inputs of the given types. */
function computed(op: Op, result: SymbolicType, inputs: readonly SymbolicType[], data: readonly (readonly Scalar[])[]) {
  const value = new Value(
    op,
    inputs.map((type) => parameter(type)),
    result.dims,
    result.dtype,
  );
  const arrays = data.map((elements, i) => encode(elements, inputs[i].dtype));
  return Array.from<Scalar>(decode(compute(value, arrays), result.dtype));
}

export class SizeEvaluator {
  private readonly known = new Map<Value, readonly Element[] | undefined>();
  /** The symbolic elements that may be no whole numbers. */
  private readonly fractional = new Set<Element>();

  /** Says what an input's elements are. */
  define(value: Value, elements: readonly Element[]): void {
    this.known.set(value, elements);
    if (isFloat(value.dtype)) for (const element of elements) this.fractional.add(element);
  }

  isWhole(element: Element): boolean {
    return dim.isSymbolic(element) ? !this.fractional.has(element) : Number.isInteger(Number(element));
  }

  /** The elements of a value, if it follows from sizes and the host's data through small tensors alone. */
  elementsOf(root: Value): readonly Element[] | undefined {
    const { known } = this;
    const isSmall = ({ symbolic, numel }: Value): boolean => !symbolic && (numel as number) <= MAX_ELEMENTS;
    for (const value of traverse([root], (value) => known.has(value) || !isSmall(value))) {
      if (known.has(value)) continue;
      const inputs = value.inputs.map((input) => known.get(input));
      const isReady = isSmall(value) && inputs.every((elements) => elements !== undefined);
      known.set(value, isReady ? this.evaluate(value, inputs as Element[][]) : undefined);
    }
    return known.get(root);
  }

  private evaluate(value: Value, inputs: readonly (readonly Element[])[]): readonly Element[] | undefined {
    const { op, dtype } = value;
    if (op.kind === 'size') return [op.value];
    if (op.kind === 'call' || op.kind === 'pick') return undefined;
    if (op.kind === 'parameter') {
      const data = cellOf(value)?.storage?.host;
      return data && Array.from<Scalar>(decode(data, dtype));
    }
    if (hasSymbolicAttributes(op)) return undefined;
    if (inputs.every(areConstant)) return computed(op, value, value.inputs, inputs as Scalar[][]);
    if (op.kind === 'check') {
      if (!Number(inputs[1][0])) throw new SinterError('INDEX_OUT_OF_RANGE', op.message);
      return inputs[0];
    }
    if (MOVEMENTS.includes(op.kind)) return this.moved(op, value.dims, value.inputs, inputs);
    if (op.kind === 'cast') return inputs[0].map((element) => this.cast(op, element, value.inputs[0].dtype, dtype));
    if (op.kind === 'reduce' && value.numel === 1 && !isArgReducer(op.reducer)) {
      const name = COMBINES[op.reducer];
      return [inputs[0].reduce((a, b) => this.elementwise(name, [a, b], dtype, dtype))];
    }
    if (op.kind !== 'elementwise') return undefined;
    const spread = value.inputs.map((input, i) => this.moved({ kind: 'broadcast' }, value.dims, [input], [inputs[i]]));
    const from = value.inputs[value.inputs.length - 1].dtype;
    return spread[0].map((_, at) =>
      this.elementwise(
        op.name,
        spread.map((elements) => elements[at]),
        from,
        dtype,
      ),
    );
  }

  /** Moves the elements' positions in place of the elements. */
  private moved(op: Op, dims: Dims, types: readonly Value[], inputs: readonly (readonly Element[])[]): Element[] {
    const all: Element[] = [];
    const data = inputs.map((elements, i) =>
      elements.map((element) => (op.kind === 'gather' && i === 1 ? dim.pin(asDim(element)) : all.push(element) - 1)),
    );
    const positions = types.map((type) => ({ dims: type.dims, dtype: 'int32' as const }));
    return computed(op, { dims, dtype: 'int32' }, positions, data).map((position) => all[Number(position)]);
  }

  /** A whole number as `dtype`, if that holds it exactly at every size. */
  private held(whole: Dim, dtype: DType): Element | undefined {
    if (typeof whole === 'number') return representable(whole, dtype);
    if (dtype === 'int64' || dtype === 'float64') return whole;
    const limit = dtype === 'float32' ? MAX_EXACT_FLOAT : dtype === 'int32' ? 2 ** 31 - 1 : 0;
    return limit > 0 && dim.atMost(whole, limit) && dim.atMost(-limit, whole) ? whole : undefined;
  }

  private cast(op: Op, element: Element, from: DType, to: DType): Element {
    const exact = dim.isSymbolic(element) && this.isWhole(element) ? this.held(element, to) : undefined;
    return exact ?? this.opaque(op, [element], from, to);
  }

  private elementwise(name: ElementwiseName, operands: readonly Element[], from: DType, to: DType): Element {
    if (name === 'where') return operands[Number(operands[0]) ? 1 : 2];
    const isModest = (element: Element): boolean =>
      this.isWhole(element) && Number.isSafeInteger(dim.hint(asDim(element)));
    if (!areConstant(operands) && operands.every(isModest)) {
      const [a, b] = operands.map(asDim);
      const divides = (name === 'div' || name === 'rem') && !isFloat(from) && dim.atMost(0, a) && dim.less(0, b);
      const quotient = divides ? (name === 'div' ? dim.floorDiv : dim.mod)(a, b) : undefined;
      const whole = ROUNDINGS.includes(name) ? a : (quotient ?? ON_WHOLE_NUMBERS[name]?.(a, b));
      const exact = whole === undefined ? undefined : this.held(whole, to);
      if (exact !== undefined) return exact;
    }
    return this.opaque({ kind: 'elementwise', name }, operands, from, to);
  }

  /** Any function of single elements, which the reference device computes at each run. A bool is guarded instead. */
  private opaque(op: Op, operands: readonly Element[], from: DType, to: DType): Element {
    const types = operands.map(() => ({ dims: [], dtype: from }));
    const on = (...args: readonly Scalar[]): Scalar =>
      computed(
        op,
        { dims: [], dtype: to },
        types,
        args.map((arg) => [arg]),
      )[0];
    if (areConstant(operands)) return on(...operands);
    const name = `${nameOf(op)}_${from}_${to}`;
    const result = dim.derive(name, (...args) => Number(on(...args)), operands.map(asDim), -Infinity);
    if (to === 'bool') return Number(!dim.isZero(result));
    if (isFloat(to) && !ROUNDINGS.some((rounding) => rounding === nameOf(op))) this.fractional.add(result);
    return result;
  }
}
