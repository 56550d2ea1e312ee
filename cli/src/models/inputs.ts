// Settles the sizes of a model's inputs, from its own shapes, the options and any real inputs.

import { ALL_DTYPES, bytesPer, type DType, type HostArray, sizeOf } from '@sinter/core';
import { CommandError, megabytes } from '../outcome.js';
import type { InputSpec, NamedArray } from './model.js';

/** A size that each request draws afresh. Axes that share the object share the draw. */
export interface Range {
  readonly min: number;
  readonly max: number;
}

export type Size = number | Range;

export interface Sizes {
  readonly batch?: Size;
  readonly dim?: ReadonlyMap<string, Size>;
  readonly shape?: ReadonlyMap<string, readonly Size[]>;
}

export interface Input {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly Size[];
  /** Present if it was read from a file. */
  readonly data?: HostArray;
}

/** The model leaves sizes open that nothing has given. */
export class MissingSizes extends CommandError {
  constructor(
    described: string,
    readonly options: string,
  ) {
    super('USAGE', `${described}: add ${options}, or give real inputs with --input`);
  }
}

/** A file of a few bytes can declare an input of any size. */
const MAX_BYTES = 2e9;

export function usage(message: string): never {
  throw new CommandError('USAGE', message);
}

export function checkNames(option: string, given: Iterable<string>, known: readonly string[]): void {
  const list = known.length > 0 ? `it has ${known.join(', ')}` : 'it has none';
  for (const name of given)
    if (!known.includes(name)) usage(`${option} names '${name}', which the model lacks: ${list}`);
}

export function dtypeOf({ name, dtype }: InputSpec): DType {
  if (ALL_DTYPES.includes(dtype as DType)) return dtype as DType;
  throw new CommandError('BAD_MODEL', `the input '${name}' is of type ${dtype}, and only numbers can be given`);
}

const showSize = (size: Size | string): string => (typeof size === 'object' ? `${size.min}..${size.max}` : `${size}`);

const showShape = (shape: readonly (Size | string)[]): string => `[${shape.map(showSize)}]`;

/** An open axis that the model does not name is called after its input and its place, as in `pixels:2`. */
const axesOf = ({ name, shape }: InputSpec) => shape?.map((size, axis) => (size === '' ? `${name}:${axis}` : size));

function describeShape(spec: InputSpec): string {
  const axes = axesOf(spec);
  return axes ? showShape(axes) : 'of unknown rank';
}

const quoted = (word: string): string => (/^[\w.:/=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** The sizes of the open axes by name, as far as `--dim` and the whole shapes give them. */
function bindAxes(
  specs: readonly InputSpec[],
  { dim, shape }: Sizes,
  real: ReadonlyMap<string, NamedArray>,
): Map<string, Size> {
  const bound = new Map(dim);
  for (const spec of specs) {
    const { name } = spec;
    const [axes, array] = [axesOf(spec), real.get(name)];
    if (array && shape?.has(name)) usage(`both --shape and --input give '${name}'`);
    const given = array?.shape ?? shape?.get(name);
    // ONNX Runtime gives an unknown rank as that of a scalar.
    if (!given || !axes?.length) continue;
    const problem = `${array ? '--input' : '--shape'} gives ${showShape(given)} for the input '${name}'`;
    if (axes.length !== given.length || axes.some((size, axis) => typeof size === 'number' && size !== given[axis]))
      usage(`${problem}, which is ${showShape(axes)}`);
    for (const [axis, size] of axes.entries()) {
      if (typeof size === 'number') continue;
      const asked = dim?.get(size);
      if (array && asked !== undefined && asked !== given[axis])
        usage(`${problem}, but --dim gives ${size}=${showSize(asked)}`);
      if (!bound.has(size)) bound.set(size, given[axis]);
    }
  }
  return bound;
}

function checkBytes(inputs: readonly Input[]): void {
  const largest = ({ shape }: Input) => shape.map((size) => (typeof size === 'number' ? size : size.max));
  const bytes = inputs.reduce((sum, input) => sum + sizeOf(largest(input)) * bytesPer(input.dtype), 0);
  if (bytes <= MAX_BYTES) return;
  const problem = `the inputs (${describeInputs(inputs)}) would take ${megabytes(bytes)}`;
  throw new CommandError('BAD_MODEL', `${problem}, and the most is ${megabytes(MAX_BYTES)}`);
}

/** Gives every input a whole shape, or asks for all that is missing. */
export function resolveInputs(specs: readonly InputSpec[], sizes: Sizes, arrays: readonly NamedArray[] = []): Input[] {
  const open = specs.flatMap((spec) => axesOf(spec)?.filter((size) => typeof size === 'string') ?? []);
  checkNames('--dim', sizes.dim?.keys() ?? [], [...new Set(open)]);
  checkNames(
    '--shape',
    sizes.shape?.keys() ?? [],
    specs.map(({ name }) => name),
  );
  const real = new Map(arrays.map((array) => [array.name, array]));
  const bound = bindAxes(specs, sizes, real);
  const batchOfFiles = specs.flatMap(({ name, shape }) => (shape?.[0] === '' && real.get(name)?.shape[0]) || [])[0];
  const missing = new Map<string, InputSpec>();
  const ask = (option: string, value: string, spec: InputSpec): never[] => {
    if (!missing.has(`${option} ${quoted(value)}`)) missing.set(`${option} ${quoted(value)}`, spec);
    return [];
  };
  const inputs = specs.map((spec): Input => {
    const { name } = spec;
    const sizeOfAxis = (size: number | string, axis: number): Size | never[] => {
      if (typeof size === 'number') return size;
      const batch = sizes.batch ?? (spec.shape?.[0] === '' ? batchOfFiles : undefined) ?? 1;
      return bound.get(size) ?? (axis === 0 ? batch : ask('--dim', `${size}=SIZE`, spec));
    };
    const shape = () =>
      sizes.shape?.get(name) ?? axesOf(spec)?.flatMap(sizeOfAxis) ?? ask('--shape', `${name}=SIZES`, spec);
    return real.get(name) ?? { name, dtype: dtypeOf(spec), shape: shape() };
  });
  if (missing.size > 0) {
    const described = [...new Set(missing.values())].map((spec) => `'${spec.name}' is ${describeShape(spec)}`);
    throw new MissingSizes(`the input ${described.join(', ')}`, [...missing.keys()].join(' '));
  }
  checkBytes(inputs);
  return inputs;
}

export const hasRanges = (inputs: readonly Input[]): boolean =>
  inputs.some(({ shape }) => shape.some((size) => typeof size === 'object'));

/** As they are shown under `--json`. */
export const withoutData = (inputs: readonly Input[]) =>
  inputs.map(({ data, ...input }) => ({ ...input, fromFile: data !== undefined }));

export const describeSpecs = (specs: readonly InputSpec[]): string =>
  specs.map((spec) => `${spec.name}: ${spec.dtype}${spec.shape ? '' : ' '}${describeShape(spec)}`).join(', ') || 'none';

export const describeInputs = (inputs: readonly Input[]): string =>
  inputs
    .map(({ name, dtype, shape, data }) => `${name}: ${dtype}${showShape(shape)}${data ? ' from a file' : ''}`)
    .join(', ') || 'none';
