import { type OpOf, sameData } from '../op.js';
import { sameShape } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { type Group, isClosed } from './fuse.js';
import { MAX_KERNEL_COST } from './kernel-cost.js';

/** How many of the latest readers of an input are tried as partners. */
const MAX_SIBLINGS = 4;

function sameReduction(a: Value, b: Value): boolean {
  const axesOf = ({ op }: Value): readonly number[] => (op as OpOf<'reduce'>).axes;
  return sameShape(a.inputs[0].dims, b.inputs[0].dims) && sameData(axesOf(a), axesOf(b));
}

function fitTogether(earlier: Group, later: Group): boolean {
  const [a, b] = [earlier.stored[0], later.stored[0]];
  if (isClosed(earlier) || isClosed(later) || a.numel !== b.numel || earlier.cost + later.cost > MAX_KERNEL_COST)
    return false;
  if (earlier.reduction && later.reduction && !sameReduction(earlier.reduction, later.reduction)) return false;
  return earlier.stored.every((value) => later.reads.get(value) !== false);
}

export function absorb(into: Group, group: Group): void {
  for (const [value, pointwise] of group.reads) {
    if (!into.stored.includes(value)) into.reads.set(value, pointwise && into.reads.get(value) !== false);
  }
  into.stored.push(...group.stored);
  into.reduction ??= group.reduction;
  into.cost += group.cost;
}

/**
 * Joins groups over the same elements into steps with several outputs, where one reads the other or both read the same
 * large input. An optimiser's update of a weight and its moments becomes one pass over memory.
 */
export function mergeGroups(groups: readonly Group[]): Group[] {
  const positions = new Map<Group, number>();
  const producers = new Map<Value, Group>();
  // The results of one step count as one input, so the second halves of two split reductions join as the first did.
  const originOf = (value: Value): Value | Group => producers.get(value) ?? value;
  const lastReaders = new Map<Value | Group, Group[]>();
  const consumed = new Set<Group>();

  groups.forEach((group, position) => {
    const sources = [...group.reads.keys()];
    const needs = sources.flatMap((value) => producers.get(value) ?? []);
    // Steps that each copy a part of a weight share no loads, and joined they would hold all the parts at once.
    const isCopied = (value: Value): boolean => value.invariant && !group.reduction && !group.reads.get(value);
    const siblings = sources.flatMap((value) =>
      value.numel !== 1 && !isCopied(value) && dim.hint(value.numel) >= dim.hint(group.stored[0].numel)
        ? (lastReaders.get(originOf(value)) ?? [])
        : [],
    );
    const at = (other: Group): number => positions.get(other) as number;
    const canMoveUp = (other: Group): boolean => needs.every((need) => at(need) <= at(other));
    const partner = [...needs, ...siblings].find(
      (other) => fitTogether(other, group) && (canMoveUp(other) || !consumed.has(other)),
    );

    const home = partner ?? group;
    if (!partner || !canMoveUp(partner)) positions.set(home, position);
    if (partner) absorb(partner, group);
    for (const need of needs) if (need !== home) consumed.add(need);
    for (const value of group.stored) producers.set(value, home);
    if (isClosed(group)) return;
    for (const origin of sources.map(originOf)) {
      const others = lastReaders.get(origin)?.filter((reader) => reader !== home) ?? [];
      lastReaders.set(origin, [home, ...others].slice(0, MAX_SIBLINGS));
    }
  });
  return [...positions].sort((a, b) => a[1] - b[1]).map(([group]) => group);
}

/** Joins each group with those that it reads, where they `fit` and an order that can run remains. */
export function joinToProducers(groups: readonly Group[], fit: (earlier: Group, later: Group) => boolean): Group[] {
  const positions = new Map<Group, number>();
  const producers = new Map<Value, Group>();
  const consumed = new Set<Group>();
  const at = (group: Group): number => positions.get(group) as number;
  const needsOf = ({ reads }: Group): Group[] => [
    ...new Set([...reads.keys()].flatMap((value) => producers.get(value) ?? [])),
  ];

  for (const [position, group] of groups.entries()) {
    let home = group;
    positions.set(home, position);
    for (const need of needsOf(group).sort((a, b) => at(b) - at(a))) {
      if (!fit(need, home)) continue;
      const canMoveUp = needsOf(home).every((other) => at(other) <= at(need));
      if (!canMoveUp && consumed.has(need)) continue;
      if (!canMoveUp) positions.set(need, at(home));
      if (consumed.has(home)) consumed.add(need);
      positions.delete(home);
      absorb(need, home);
      home = need;
    }
    for (const value of home.stored) producers.set(value, home);
    for (const need of needsOf(home)) consumed.add(need);
  }
  return [...positions].sort((a, b) => a[1] - b[1]).map(([group]) => group);
}
