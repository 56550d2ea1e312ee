import {
  axesUpTo,
  bytesPer,
  type Dim,
  type DType,
  decomposeDequantize,
  isHalf,
  type OpOf,
  SinterError,
  type Value,
} from '@sinter/core';
import { erfFormOf } from './error-function.js';
import { type Bound, counter, fixed, type Index, Indices, isMultiple, keyOfIndex, shifted } from './indices.js';
import { type Quantizer, quantizerOf } from './quantizers.js';
import { emitReductions } from './reductions.js';
import {
  castCode,
  computeType,
  elementwiseCode,
  fromStorage,
  functionOnBits,
  literalCode,
  storageType,
  toStorage,
} from './scalars.js';
import {
  broadcastPositions,
  emitConcat,
  emitFold,
  emitPad,
  emitUnfold,
  gatherPositions,
  viewPositions,
} from './views.js';
import type { Writer } from './writer.js';

/** With more buffers, as in a long concatenation, a thread looks up only those that its own branch reads. */
const MAX_RESOLVED = 8;

/**
 * Writes the code that computes elements of a fused graph. A thread works on several elements at a time, its lanes, so
 * every method takes one row-major position for each lane and gives one name for each.
 */
export class Emitter {
  readonly indices: Indices;
  /** For a name that holds a 16-bit float, the name of its bits. */
  private readonly bits = new Map<string, string>();
  /** For a name that holds a byte of a word, the word's name and which byte it is. */
  private readonly words = new Map<string, readonly [string, number]>();
  /** Each takes one argument at most, however often it is read. */
  private readonly literals = new Map<Value, string>();
  private readonly decomposed = new Map<Value, Value>();
  private guards = 0;

  constructor(
    readonly writer: Writer,
    readonly parameters: readonly Value[],
  ) {
    this.indices = new Indices(writer);
  }

  emit(value: Value, positions: readonly Index[]): string[] {
    const keys = positions.map((position) => this.keyOf(value, position));
    const isNew = (key: string, lane: number): boolean => keys.indexOf(key) === lane && !this.writer.recall(key);
    const missing = positions.filter((_, lane) => isNew(keys[lane], lane));
    if (missing.length > 0) this.bind(value, missing, this.compute(value, missing));
    return keys.map((key) => this.writer.recall(key) as string);
  }

  /** Says that elements of `value` already have names. */
  bind(value: Value, positions: readonly Index[], names: readonly string[]): void {
    for (const [lane, position] of positions.entries()) this.writer.remember(this.keyOf(value, position), names[lane]);
  }

  /** Names the result of an op, rounded as its dtype demands. */
  result(expression: string, dtype: DType): string {
    if (!isHalf(dtype)) return this.writer.constant(computeType(dtype), expression);
    return this.unpack(this.writer.constant('u16', toStorage(expression, dtype)), dtype);
  }

  /** Stores elements of `value` at the neighbouring `positions`, the first of which is aligned. */
  store(pointer: string, value: Value, positions: readonly Index[], names: readonly string[]): void {
    const words = names.filter((_, lane) => lane % 4 === 0).map((name) => this.words.get(name)?.[0]);
    const areWhole = (name: string, lane: number): boolean =>
      `${this.words.get(name)}` === `${words[lane >> 2]},${lane % 4}`;
    const [type, elements] =
      names.length % 4 === 0 && names.every(areWhole)
        ? [`Pack<u32, ${words.length}>`, `{{${words}}}`]
        : [`Pack<${storageType(value.dtype)}, ${names.length}>`, this.packed(value, names)];
    this.writer.line(`*(${type}*)(${pointer} + (${this.indices.code(positions[0])})) = ${elements};`);
  }

  /** What initialises a `Pack` with elements of `value`, as they are stored. */
  packed({ dtype }: Value, names: readonly string[]): string {
    return `{{${names.map((name) => this.bits.get(name) ?? toStorage(name, dtype)).join(', ')}}}`;
  }

  pointerTo(parameter: Value): string {
    return `p${this.parameters.indexOf(parameter)}`;
  }

  /** Code for the address of an element of a parameter. */
  address(value: Value, position: Index): string {
    const at = this.parameters.indexOf(value);
    const late = this.guards > 0 && this.parameters.length > MAX_RESOLVED;
    return `${late ? `resolve<${storageType(value.dtype)}>(a${at})` : `p${at}`} + (${this.indices.code(position)})`;
  }

  /** Runs `body` for each index below `count`. */
  loop(count: Dim, unroll: boolean, body: (index: Index) => void): void {
    const { writer } = this;
    if (count === 1) {
      body(fixed(0));
      return;
    }
    const name = writer.freshName();
    if (writer.specialised) writer.line(`#pragma unroll ${unroll && typeof count === 'number' ? count : 1}`);
    writer.block(`for (${writer.indexType} ${name} = 0; ${name} < ${writer.size(count)}; ++${name})`, () =>
      body(counter(name, count)),
    );
  }

  /**
   * Runs `body` for the lanes whose bounds hold, with their indices narrowed. Lanes that are tested alike go together.
   */
  guard(bounds: readonly (readonly Bound[])[], body: (lanes: number[], indices: Index[][]) => void): void {
    const groups = new Map<string, { lanes: number[]; indices: Index[][] }>();
    bounds.forEach((list, lane) => {
      const narrowed = list.map((bound) => this.indices.narrow(bound));
      if (!narrowed.every((bound) => bound !== undefined)) return;
      const test = narrowed.flatMap(({ tests }) => tests).join(' && ');
      const group = groups.get(test) ?? { lanes: [], indices: [] };
      group.lanes.push(lane);
      group.indices.push(narrowed.map(({ index }) => index));
      groups.set(test, group);
    });
    for (const [test, { lanes, indices }] of groups) {
      if (test === '') body(lanes, indices);
      else {
        this.guards++;
        this.writer.block(`if (${test})`, () => body(lanes, indices));
        this.guards--;
      }
    }
  }

  private keyOf(value: Value, position: Index): string {
    return `${value.serial} at ${keyOfIndex(position)}`;
  }

  /** Names an element, given code for it as memory holds it. */
  unpack(stored: string, dtype: DType): string {
    const name = this.writer.constant(computeType(dtype), fromStorage(stored, dtype));
    if (isHalf(dtype)) this.bits.set(name, stored);
    return name;
  }

  /** Names the elements of a `Pack`. */
  protected unpackAll(pack: string, count: number, dtype: DType): string[] {
    const hasWords = count >= 4 && (dtype === 'int8' || dtype === 'uint8');
    return axesUpTo(count).map((lane) =>
      hasWords
        ? this.byteOf(this.writer.constant('u32', `((const u32*)&${pack})[${lane >> 2}]`), lane % 4, dtype)
        : this.unpack(`${pack}.at[${lane}]`, dtype),
    );
  }

  private load(value: Value, positions: readonly Index[]): string[] {
    const [first] = positions;
    const count = positions.length;
    const adjacent = positions.every((position, lane) => keyOfIndex(position) === keyOfIndex(shifted(first, lane)));
    if (count > 1 && !(adjacent && (count & (count - 1)) === 0 && isMultiple(first, count))) {
      const half = Math.ceil(count / 2);
      return [...this.load(value, positions.slice(0, half)), ...this.load(value, positions.slice(half))];
    }
    const type = `Pack<${storageType(value.dtype)}, ${count}>`;
    const pack = this.writer.constant(type, `*(const ${type}*)(${this.address(value, first)})`);
    return this.unpackAll(pack, count, value.dtype);
  }

  private random(key: Value, position: Index): string {
    const [counter, word] = this.indices.divide(position, 4).map((index) => this.indices.code(index));
    const words = this.writer.constant('Pack<u32, 4>', `philox(${counter}, ${this.emit(key, [fixed(0), fixed(1)])})`);
    return this.result(`(word_of(${words}, ${word}) >> 8) * ${literalCode(2 ** -24, 'float32')}`, 'float32');
  }

  private elementwise({ name }: OpOf<'elementwise'>, value: Value, positions: readonly Index[]): string[] {
    const form = erfFormOf(value);
    const operands = (form?.operands ?? value.inputs).map((input) =>
      this.emit(input, broadcastPositions(this, value, input, positions)),
    );
    const { dtype } = value.inputs[value.inputs.length - 1];
    const onBits = functionOnBits(name, dtype);
    return positions.map((_, lane) => {
      const names = operands.map((lanes) => lanes[lane]);
      if (form) return this.result(form.code(names), value.dtype);
      const bits = names.map((each) => this.bits.get(each));
      if (onBits && bits.every(Boolean)) return this.unpack(this.writer.constant('u16', `${onBits}(${bits})`), dtype);
      return this.result(elementwiseCode(name, names, dtype), value.dtype);
    });
  }

  private byteOf(word: string, index: number, dtype: DType): string {
    const name = this.result(`${word} >> ${8 * index}`, dtype);
    this.words.set(name, [word, index]);
    return name;
  }

  private cast({ inputs: [x], dtype }: Value, positions: readonly Index[]): string[] {
    return this.emit(x, positions).map((name) => {
      const place = dtype === 'float32' && this.words.get(name);
      return this.result(place ? `from_${computeType(x.dtype)}(${place})` : castCode(name, x.dtype, dtype), dtype);
    });
  }

  private quantize({ op, dtype }: Value, { operand, divisor, zero }: Quantizer, positions: readonly Index[]): string[] {
    const [by, plus] = [divisor, zero].map((value) => value && this.emit(value, [fixed(0)])[0]);
    const steps = this.emit(operand, positions)
      .map((name) => (by ? `steps_of(${name}, ${by})` : name))
      .map((code) => (plus ? `rintf(${code}) + ${plus}` : code));
    if (op.kind === 'elementwise')
      return steps.map((code) => this.result(elementwiseCode(op.name, [code], dtype), dtype));
    return steps.map((_, lane) => {
      const four = [0, 1, 2, 3].map((i) => steps[lane - (lane % 4) + i] ?? '0');
      const word = this.writer.constant('u32', `round_to_${computeType(dtype)}(${four.join(', ')})`);
      return this.byteOf(word, lane % 4, dtype);
    });
  }

  private compute(value: Value, positions: readonly Index[]): string[] {
    const { op, dtype } = value;
    const [x] = value.inputs;
    const quantizer = bytesPer(dtype) === 1 ? quantizerOf(value) : undefined;
    if (quantizer) return this.quantize(value, quantizer, positions);
    switch (op.kind) {
      case 'parameter':
        return this.load(value, positions);
      case 'literal': {
        const code = this.literals.get(value) ?? this.writer.literal(op.value, dtype);
        this.literals.set(value, code);
        return positions.map(() => this.writer.constant(computeType(dtype), code));
      }
      case 'size':
        return positions.map(() => this.result(`(${computeType(dtype)})${this.writer.size(op.value)}`, dtype));
      case 'iota':
        return positions.map((position) => this.result(this.indices.code(position), dtype));
      case 'random':
        return positions.map((position) => this.random(x, position));
      case 'elementwise':
        return this.elementwise(op, value, positions);
      case 'cast':
        return this.cast(value, positions);
      case 'reshape':
      case 'broadcast':
      case 'transpose':
      case 'slice':
        return this.emit(x, viewPositions(this, op, value, positions));
      case 'pad':
        return emitPad(this, op, value, positions);
      case 'concat':
        return emitConcat(this, op, value, positions);
      case 'dequantize':
        this.decomposed.set(value, this.decomposed.get(value) ?? decomposeDequantize(value));
        return this.emit(this.decomposed.get(value) as Value, positions);
      case 'unfold':
        return emitUnfold(this, op, value, positions);
      case 'fold':
        return emitFold(this, op, value, positions);
      case 'gather':
        return this.emit(x, gatherPositions(this, op, value, positions));
      case 'reduce':
        return emitReductions(this, [value], positions)[0];
      default:
        throw new SinterError('UNSUPPORTED', `${op.kind} cannot be part of a fused kernel`);
    }
  }
}
