// A partition's inputs in one run, and its graph for those sizes or for all like them.

import {
  type Coroutine,
  type Dim,
  type Dims,
  decode,
  full,
  type HostArray,
  isFloat,
  keyOf,
  type Pattern,
  type Scalar,
  type SymbolicType,
  type TensorType,
  transpose,
  type Value,
} from '@sinter/core';
import type { Call, Element, TracedGraph } from '@sinter/runtime';
import { appended, modelOrderOf, storedDimsOf } from './caches.js';
import type { Decoder, DecoderTraits } from './decoding.js';
import { DRAWS } from './draws.js';
import { Lowering, type Source } from './lowering.js';

interface TracedOutput extends SymbolicType {
  readonly elements?: HostArray | readonly Element[];
  /** The program gives a cache length-major, in this type. The output is that in this order. */
  readonly order?: readonly number[];
}

/** What a program needs to give the partition's outputs. */
export interface TracedPartition extends TracedGraph {
  /** An output that sizes and constants alone decide has its elements here. The program gives the others, in order. */
  readonly outputs: readonly TracedOutput[];
}

/** A larger number in a list of sizes or offsets means "no limit", and stays as it is. */
const MAX_VARIABLE = 2 ** 30;
/** A longer list that a rule reads on the host is no list of sizes. */
const MAX_VARIABLES_IN_LIST = 64;

/** What a 64-bit integer has beyond the nearest number. */
const lostDigitsOf = (element: Scalar): number =>
  typeof element === 'bigint' ? Number(element - BigInt(Number(element))) : 0;

/** A decoder's traits, and then for each `listed` input its rank, its sizes, and two numbers for each of its `elements`. */
export function numbersOf(
  traits: DecoderTraits | undefined,
  listed: readonly number[],
  inputs: readonly TensorType[],
  elements: readonly (HostArray | undefined)[],
): number[] {
  const numbers = traits ? [+traits.isStep + 2 * +traits.isLengthMajor + 4 * +traits.isUnpadded] : [];
  for (const input of listed) {
    const { shape, dtype } = inputs[input];
    numbers.push(shape.length, ...shape);
    if (!elements[input]) continue;
    for (const element of decode(elements[input], dtype)) numbers.push(Number(element), lostDigitsOf(element));
  }
  return numbers;
}

function resultOf(name: string, lowering: Lowering, decoder: Decoder | undefined) {
  const value = lowering.valueOf(name) as Value;
  const cache = decoder?.caches.find((each) => each?.output === name);
  const stored = cache && appended(cache, lowering.valueOf(cache.input) as Value, value);
  return stored ? { value: stored, order: modelOrderOf(cache) } : { value, elements: lowering.hostElementsOf(value) };
}

export class PartitionCall implements Call<TracedPartition> {
  readonly key: string;
  readonly numbers: readonly number[];
  readonly isOpen: boolean;
  private readonly types: readonly TensorType[];
  private readonly lists: readonly (readonly Scalar[] | undefined)[];

  /** `elements` has those of each host input, in its place. */
  constructor(
    private readonly source: Source,
    inputs: readonly TensorType[],
    private readonly elements: readonly (HostArray | undefined)[],
    readonly traits = source.decoder?.traitsOf(inputs),
  ) {
    this.types = inputs.map(({ shape, dtype }) => ({ shape, dtype }));
    this.lists = elements.map((data, i) => data && Array.from<Scalar>(decode(data, inputs[i].dtype)));
    this.numbers = numbersOf(
      traits,
      [...inputs.keys()].filter((i) => this.firstLike(i) === i),
      inputs,
      elements,
    );
    this.key = keyOf(this.numbers);
    this.isOpen = source.isOpen;
  }

  withTraitsOf(inputs: readonly Value[]): PartitionCall {
    return new PartitionCall(this.source, inputs, this.elements);
  }

  *trace(pattern?: Pattern): Coroutine<TracedPartition> {
    const { source, types, traits } = this;
    const { decoder } = source;
    if (traits) pattern?.expect(this.numbers[0]);
    const lowering = new Lowering(source, pattern?.env);
    const variables = new Map<string, Dim>();
    const given: { dims: Dims; elements?: readonly Element[] }[] = [];
    for (const [i, { shape }] of types.entries()) {
      if (!pattern) given.push({ dims: shape, elements: this.lists[i] });
      else given.push(given[this.firstLike(i)] ?? this.generalInput(i, pattern, variables));
    }
    let outputs: TracedPartition['outputs'] = [];
    try {
      const traced = yield* source.runtime.graphOf(function* (_, found) {
        for (const [i, { dims, elements }] of given.entries()) {
          const { dtype } = types[i];
          const cache = traits?.isLengthMajor ? decoder?.caches[i] : undefined;
          const added = found.add({ dims: cache ? storedDimsOf(cache, dims) : dims, dtype }, 'input');
          const input = cache ? transpose(added, modelOrderOf(cache)) : added;
          const isOnes = traits?.isUnpadded && decoder?.isMask[i];
          lowering.define(source.inputs[i], isOnes ? full(dims, 1, dtype) : input, elements);
        }
        yield* lowering.lower(source.nextDraws && found.add(DRAWS, 'scalar'));
        const results = source.outputs.map((name) => resultOf(name, lowering, decoder));
        outputs = results.map(({ value: { dims, dtype }, ...rest }) => ({ dims, dtype, ...rest }));
        return results.flatMap(({ value, elements }) => (elements ? [] : value));
      });
      return { ...traced, outputs };
    } finally {
      lowering.release();
    }
  }

  /** The input that stands for this one among the numbers. */
  private firstLike(input: number): number {
    return this.traits?.isLengthMajor ? (this.source.decoder as Decoder).firstLike[input] : input;
  }

  /** An input with variables for its open axes, or for its elements if it is a host input. Axes of one name share one. */
  private generalInput(index: number, pattern: Pattern, variables: Map<string, Dim>) {
    const { shape, dtype } = this.types[index];
    const [name, list] = [this.source.inputs[index], this.lists[index]];
    const declared = this.source.declared.get(name);
    pattern.expect(shape.length);
    const dims = shape.map((size, axis): Dim => {
      const label = declared?.[axis];
      const isOfStep = this.traits?.isStep && this.source.decoder?.fixes(index, shape, axis, size);
      const isFixed = isOfStep || (label === size && pattern.variation() === undefined);
      if (list || size === 0 || isFixed) return pattern.expect(size);
      const own = typeof label === 'string' && label !== '' ? label : `${name}_${axis}`;
      const key = `${size} ${pattern.variation()} ${own === label ? label : [index, axis]}`;
      variables.set(key, variables.get(key) ?? pattern.variable(own, 1));
      return pattern.expect(variables.get(key) as Dim);
    });
    const elements = list?.map((element, at): Element => {
      const number = Number(element);
      const stays = dtype === 'bool' || list.length > MAX_VARIABLES_IN_LIST || !(Math.abs(number) < MAX_VARIABLE);
      const low = number >= 0 && !isFloat(dtype) ? 0 : -Infinity;
      const expected = pattern.expect(stays ? number : pattern.variable(`${name}_${at}`, low));
      pattern.expect(lostDigitsOf(element));
      return stays ? element : expected;
    });
    return { dims, elements };
  }
}
