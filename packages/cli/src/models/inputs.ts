// Makes up inputs for a model that says only their types and some of their sizes.

import { ALL_DTYPES, arrayTypeOf, bytesPer, type DType, encode, isFloat, show, sizeOf } from '@sinter/core';
import { CommandError, megabytes } from '../outcome.js';
import type { InputSpec, NamedArray } from './model.js';

export interface Sizes {
  readonly batch: number;
  readonly dim?: ReadonlyMap<string, number>;
  readonly shape?: ReadonlyMap<string, readonly number[]>;
}

export type Input = Omit<NamedArray, 'data'>;

/** A file of a few bytes can declare an input of any size. */
const MOST_BYTES = 2e9;
const CHUNK = 2 ** 16;

function usage(message: string): never {
  throw new CommandError('USAGE', message);
}

function checkNames(option: string, given: Iterable<string>, known: readonly string[]): void {
  const list = known.length > 0 ? `it has ${known.join(', ')}` : 'it has none';
  for (const name of given)
    if (!known.includes(name)) usage(`${option} names '${name}', which the model lacks: ${list}`);
}

function shapeOf({ name, shape: declared }: InputSpec, { batch, dim, shape }: Sizes): readonly number[] {
  const described = declared ? `[${declared.map((size) => (size === '' ? '?' : size))}]` : 'of unknown rank';
  const given = shape?.get(name);
  if (given) {
    const fits = (size: number | string, axis: number): boolean => typeof size === 'string' || size === given[axis];
    // ONNX Runtime gives an unknown rank as that of a scalar.
    if (!declared?.length || (declared.length === given.length && declared.every(fits))) return given;
    usage(`--shape gives ${show(given)} for the input '${name}', which is ${described}`);
  }
  const open = (option = `--shape ${name}=SIZES`): never => usage(`the input '${name}' is ${described}: add ${option}`);
  return (declared ?? open()).map((size, axis) => {
    if (typeof size === 'number') return size;
    return dim?.get(size) ?? (axis === 0 ? batch : open(size ? `--dim ${size}=SIZE` : undefined));
  });
}

/** Gives every input a whole shape. */
export function resolveInputs(specs: readonly InputSpec[], sizes: Sizes): Input[] {
  const axes = specs.flatMap(({ shape = [] }) => shape.filter((size) => typeof size === 'string' && size !== ''));
  checkNames('--dim', sizes.dim?.keys() ?? [], [...new Set(axes as string[])]);
  checkNames(
    '--shape',
    sizes.shape?.keys() ?? [],
    specs.map(({ name }) => name),
  );
  const inputs = specs.map((spec) => {
    const { name, dtype } = spec;
    if (ALL_DTYPES.includes(dtype as DType)) return { name, dtype: dtype as DType, shape: shapeOf(spec, sizes) };
    throw new CommandError('BAD_MODEL', `the input '${name}' is of type ${dtype}, and only numbers can be made up`);
  });
  const bytes = inputs.reduce((sum, { dtype, shape }) => sum + sizeOf(shape) * bytesPer(dtype), 0);
  if (bytes <= MOST_BYTES) return inputs;
  const problem = `the inputs (${describeInputs(inputs)}) would take ${megabytes(bytes)}`;
  throw new CommandError('BAD_MODEL', `${problem}, and the most is ${megabytes(MOST_BYTES)}`);
}

export const describeInputs = (inputs: readonly Input[]): string =>
  inputs.map(({ name, dtype, shape }) => `${name}: ${dtype}${show(shape)}`).join(', ') || 'none';

/**
 * Floats are uniform in [0, 1), as pixels are. Integers are 0 or 1, which any table has rows for, but bytes take their
 * whole range. A mask lets everything through.
 */
export function makeInputs(inputs: readonly Input[], seed: number): NamedArray[] {
  let state = 12345 + 6789 * seed;
  const uniform = (): number => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
  return inputs.map((input) => {
    const { name, dtype, shape } = input;
    const integer = (): number => Math.floor(uniform() * (dtype === 'uint8' ? 256 : 2));
    const next = /mask/i.test(name) ? () => 1 : isFloat(dtype) ? uniform : integer;
    const data = new (arrayTypeOf(dtype))(sizeOf(shape));
    for (let at = 0; at < data.length; at += CHUNK) {
      data.set(encode(Array.from({ length: Math.min(CHUNK, data.length - at) }, next), dtype) as never, at);
    }
    return { ...input, data };
  });
}
