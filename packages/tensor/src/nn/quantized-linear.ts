import * as core from '@sinter/core';
import { checkOptions, type DType, invalid, kindOf, show, type Value } from '@sinter/core';
import { withDevice } from '@sinter/runtime';
import { checkChoice, checkFlag } from '../arguments.js';
import { checkBounds } from '../bounds.js';
import { zeros } from '../ops/index.js';
import { record, recordMany } from '../record.js';
import { innerScope } from '../scope.js';
import { handleOf, type Tensor } from '../tensor.js';
import { type Variable, variable } from '../variable.js';
import { dtypeIn, parameter } from './initial.js';
import { Linear, type LinearOptions } from './linear.js';
import { buffer, Module } from './module.js';

/** How a weight is quantised. */
export interface QuantizationOptions {
  /** 4 (the default) or 8. */
  readonly bits?: 4 | 8;
  /** How many neighbours in a row share a scale: 16, 32 (the default), 64, 128 or 256. */
  readonly blockSize?: number;
  /** Without zero points, so that each block's range is centred on 0. It is smaller, and less exact. */
  readonly symmetric?: boolean;
}

/** The options of `QuantizedLinear`. */
export interface QuantizedLinearOptions extends LinearOptions, QuantizationOptions {}

const OP = 'QuantizedLinear';

/** A row of a weight as fields, with the scales and the zero points of its blocks. */
function quantized(weight: Value, { bits, blockSize, scales, zeros }: QuantizedLinear): Value[] {
  const [rows, blocks] = scales.shape;
  const padded = core.padAxis(weight, 1, 0, blocks * blockSize - weight.shape[1], 0);
  const x = core.reshape(core.cast(padded, core.accumulatorOf(weight.dtype)), [rows, blocks, blockSize]);
  const [top, middle] = [2 ** bits - 1, 2 ** (bits - 1)];
  const [low, high] = [core.minimum(core.min(x, [2], true), 0), core.maximum(core.max(x, [2], true), 0)];
  // A symmetric block has one more level below its middle than above it, which goes to its largest magnitude.
  const extreme = core.where(core.less(high, core.neg(low)), low, high);
  const scale = core.cast(zeros ? core.div(core.sub(high, low), top) : core.div(extreme, -middle), weight.dtype);
  const step = core.where(core.equal(scale, 0), 1, core.cast(scale, x.dtype));
  const zero = zeros ? core.clamp(core.round(core.div(core.neg(low), step)), 0, top) : middle;
  const fields = core.cast(core.clamp(core.add(core.round(core.div(x, step)), zero), 0, top), 'uint8');
  const flat = core.reshape(fields, [rows, blocks * blockSize]);
  const half = (first: number): Value => core.narrow(flat, 1, first, (blocks * blockSize) / 2, 2);
  const packed = bits === 8 ? flat : core.add(half(0), core.mul(half(1), 16));
  const perBlock = [scale, ...(typeof zero === 'number' ? [] : [core.cast(zero, 'uint8')])];
  return [packed, ...perBlock.map((each) => core.reshape(each, [rows, blocks]))];
}

const blank = (shape: readonly number[], dtype: DType): Variable => innerScope(() => buffer(zeros(shape, dtype)));

/**
 * `Linear` with a weight of 4 or 8 bits, which stays packed in memory. Make one with `from`, or construct it and load a
 * saved state. The weight is not trained, but gradients pass through the layer.
 */
export class QuantizedLinear extends Module {
  /** uint8, [outputs, bytes]. A byte's lower half comes first, and a row is filled up to whole blocks. */
  weight: Variable;
  /** [outputs, blocks]. A weight is (field − zero) · scale. */
  scales: Variable;
  /** uint8, [outputs, blocks]. A symmetric layer has none, and takes the middle of the fields' range. */
  zeros: Variable | undefined;
  /** [outputs]. */
  bias: Variable | undefined;
  readonly bits: 4 | 8;
  readonly blockSize: number;
  readonly #inputs: number;

  /** A layer whose weights are all 0. */
  constructor(inputs: number, outputs: number, options: QuantizedLinearOptions = {}) {
    super();
    checkOptions(OP, options, ['bits', 'blockSize', 'symmetric', 'bias', 'dtype']);
    checkBounds(OP, 'a whole number, one or more', { inputs, outputs });
    this.bits = checkChoice(OP, 'bits', options.bits ?? 4, [4, 8] as const);
    this.blockSize = checkChoice(OP, 'blockSize', options.blockSize ?? 32, [16, 32, 64, 128, 256]);
    const [symmetric, bias] = [
      checkFlag(OP, 'symmetric', options.symmetric),
      checkFlag(OP, 'bias', options.bias, true),
    ];
    const [dtype, blocks] = [dtypeIn(OP, options), Math.ceil(inputs / this.blockSize)];
    this.#inputs = inputs;
    this.weight = blank([outputs, (blocks * this.blockSize * this.bits) / 8], 'uint8');
    this.scales = blank([outputs, blocks], dtype);
    this.zeros = symmetric ? undefined : blank([outputs, blocks], 'uint8');
    this.bias = bias ? parameter(() => zeros([outputs], dtype)) : undefined;
  }

  /** Rounds a layer's weights to the nearest that the format holds. It borrows the layer. */
  static from(layer: Linear, options: QuantizationOptions = {}): QuantizedLinear {
    if (!(layer instanceof Linear)) invalid(OP, `from takes a Linear, not ${kindOf(layer)}`);
    checkOptions(OP, options, ['bits', 'blockSize', 'symmetric']);
    const { weight, bias } = layer;
    const [outputs, inputs] = weight.shape;
    const { runtime } = handleOf(OP, weight);
    const made = withDevice(
      runtime.name,
      () => new QuantizedLinear(inputs, outputs, { ...options, bias: false, dtype: weight.dtype }),
    );
    innerScope(() => {
      const parts = recordMany(OP, [weight], (from) => quantized(from.tensor(weight), made));
      for (const [i, target] of [made.weight, made.scales, made.zeros].entries()) target?.assign(parts[i]);
    });
    if (bias) made.bias = Object.assign(variable(bias), { trainable: bias.trainable });
    return made.train(layer.training);
  }

  /** From […, inputs] to […, outputs], in the dtype of `x`. */
  forward(x: Tensor): Tensor {
    const { bits, blockSize } = this;
    return record(OP, [x], (from) => {
      const input = from.factor(x);
      if (!core.isFloat(input.dtype) || input.shape.at(-1) !== this.#inputs)
        invalid(OP, `it takes floats whose last axis is ${this.#inputs}, not ${x.dtype}${show(x.shape)}`);
      const [packed, scales] = [from.tensor(this.weight), from.tensor(this.scales)];
      const weight = core.dequantizeBlocks(
        { packed, scales, zeros: from.optional(this.zeros), bits, blockSize },
        input.dtype,
      );
      const padded = core.padAxis(input, input.rank - 1, 0, weight.shape[1] - this.#inputs, 0);
      const product = core.matmul(padded, weight, { transposeB: true });
      return this.bias ? core.add(product, core.cast(from.tensor(this.bias), product.dtype)) : product;
    });
  }
}
