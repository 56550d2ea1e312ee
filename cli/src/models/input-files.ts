// Real inputs, from the files that `--input` names.

import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { extname, parse } from 'node:path';
import { type DType, decode, encode, isFloat, messageOf, rangeOf, type Scalar } from '@sinter/core';
import { loadSafetensors } from '@sinter/tensor';
import { CommandError } from '../outcome.js';
import { checkNames, dtypeOf, usage } from './inputs.js';
import type { InputSpec, NamedArray } from './model.js';
import { parseNpy } from './npy.js';

/** The arrays by name. That of a .npy file is the file's. */
async function arraysIn(file: string): Promise<NamedArray[]> {
  const extension = extname(file).toLowerCase();
  if (extension === '.npy' || extension === '.npz')
    return [{ name: parse(file).name, ...parseNpy(await readFile(file)) }];
  if (extension !== '.safetensors') throw new Error('it is neither a .npy nor a .safetensors file');
  return Object.entries(await loadSafetensors(file)).map(([name, tensor]) => {
    const { dtype, shape } = tensor;
    const data = encode(tensor.dataSync(), dtype);
    tensor.dispose();
    return { name, dtype, shape, data };
  });
}

/** NumPy's default types are wider than most models', so an array is converted if that loses no more than rounding. */
function converted(array: NamedArray, dtype: DType): NamedArray {
  if (array.dtype === dtype) return array;
  const numbers: ArrayLike<Scalar> = decode(array.data, array.dtype);
  const data = encode(numbers, dtype);
  const stored = decode(data, dtype);
  const [least, most] = isFloat(dtype) ? [0, 0] : dtype === 'bool' ? [0, 1] : rangeOf(dtype);
  for (let i = 0; i < numbers.length; i++) {
    const x = numbers[i];
    const fits = isFloat(dtype)
      ? Number.isFinite(stored[i]) || !Number.isFinite(Number(x))
      : Number.isInteger(Number(x)) && x >= least && x <= most;
    if (!fits) usage(`the input '${array.name}' is ${dtype}, which cannot hold the ${x} that --input gives it`);
  }
  return { ...array, dtype, data };
}

async function readOne(given: string, names: readonly string[]): Promise<NamedArray[]> {
  // Both a name and a path may hold '='.
  const name = names.filter((each) => given.startsWith(`${each}=`)).sort((a, b) => b.length - a.length)[0];
  if (name === undefined && given.includes('=') && !existsSync(given))
    checkNames('--input', [given.split('=')[0]], names);
  const file = name === undefined ? given : given.slice(name.length + 1);
  const arrays = await arraysIn(file).catch((cause: unknown) => {
    throw new CommandError('BAD_INPUT', `${file} cannot be read: ${messageOf(cause)}`, { cause });
  });
  if (name !== undefined) {
    const chosen = arrays.length === 1 ? arrays[0] : arrays.find((array) => array.name === name);
    return [{ ...(chosen ?? usage(`${file} holds ${arrays.length} arrays, and none is named '${name}'`)), name }];
  }
  if (arrays.length === 1 && names.length === 1) return [{ ...arrays[0], name: names[0] }];
  // A file of test data may hold labels and outputs too.
  const known = arrays.filter((array) => names.includes(array.name));
  if (known.length > 0) return known;
  return usage(`${file} names none of the model's inputs, which are ${names.join(', ')}: write --input NAME=${file}`);
}

/** Each of `given` is FILE or NAME=FILE. */
export async function readInputs(given: readonly string[], specs: readonly InputSpec[]): Promise<NamedArray[]> {
  const dtypes = new Map(specs.map((spec) => [spec.name, dtypeOf(spec)]));
  const arrays = new Map<string, NamedArray>();
  for (const each of given) {
    for (const array of await readOne(each, [...dtypes.keys()])) {
      if (arrays.has(array.name)) usage(`--input gives '${array.name}' twice`);
      arrays.set(array.name, converted(array, dtypes.get(array.name) as DType));
    }
  }
  return [...arrays.values()];
}
