import { moved } from './parallel/moves.js';
import type { Tensor } from './tensor.js';

/** `x` itself if it is on the device of `other`, and otherwise a copy there, which the scope owns. */
export const beside = (x: Tensor, other: Tensor): Tensor =>
  x.own.runtime === other.own.runtime ? x : moved(x, other.own.runtime);

/** Gives `tensors` on the device of any other tensor, with one copy for each device. */
export function onEachDevice(tensors: readonly Tensor[]): (neighbour: Tensor) => readonly Tensor[] {
  const copies = new Map<object, readonly Tensor[]>();
  return (neighbour) => {
    const there = copies.get(neighbour.own.runtime) ?? tensors.map((x) => beside(x, neighbour));
    copies.set(neighbour.own.runtime, there);
    return there;
  };
}
