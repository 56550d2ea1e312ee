// What a fragment is run on, and how one run's operands compare with another's.

import { bytesOf, type HostArray, numbersAt, sameShape, type TensorType } from '@sinter/core';

/** For each input of a fragment. The type of an argument is its held value, and only host inputs have elements. */
export interface Operands {
  readonly types: readonly TensorType[];
  readonly elements: readonly (HostArray | undefined)[];
}

/** It has bits, not numbers, so that −0 differs from 0. */
const textOf = (elements: HostArray | undefined): string => (elements ? `:${bytesOf(elements)};` : ';');

const sameElements = (a: HostArray | undefined, b: HostArray | undefined): boolean =>
  a === b || textOf(a) === textOf(b);

/** All that a fragment's program depends on. */
export const signatureOf = ({ types, elements }: Operands): string =>
  types.map(({ shape }, i) => shape.join() + textOf(elements[i])).join('');

/** Whether two runs of a fragment have one signature, which this tells far sooner than making them would. */
export function areAlike(a: Operands, b: Operands): boolean {
  for (let i = 0; i < a.types.length; i++) {
    if (!sameShape(a.types[i].shape, b.types[i].shape) || !sameElements(a.elements[i], b.elements[i])) return false;
  }
  return true;
}

/** Names each axis, and each host input, in which two runs differ. */
export function changesBetween(a: Operands, b: Operands): string[] {
  const changes: string[] = [];
  for (let i = 0; i < a.types.length; i++) {
    const shape = a.types[i].shape;
    const other = b.types[i].shape;
    if (!sameElements(a.elements[i], b.elements[i])) changes.push(`${i}`);
    for (let axis = 0; axis < Math.max(shape.length, other.length); axis++) {
      if (shape[axis] !== other[axis]) changes.push(`${i} ${axis}`);
    }
  }
  return changes;
}

/** The operands that would follow two others, if only their shapes differ. */
export function successorOf(earlier: Operands, later: Operands): Operands | undefined {
  const types: TensorType[] = [];
  for (let i = 0; i < later.types.length; i++) {
    const { shape, dtype } = later.types[i];
    const next = numbersAt(earlier.types[i].shape, shape, 2);
    const grows = next?.every((size, axis) => size >= shape[axis]);
    if (!next || !grows || !sameElements(earlier.elements[i], later.elements[i])) return undefined;
    types.push({ shape: next, dtype });
  }
  return { types, elements: later.elements };
}
