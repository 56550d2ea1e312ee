import type { Value } from '@sinter/core';
import * as s from '@sinter/core';
import { type Case, caseOf, input, seeded } from './case.js';

const SIZES = [1, 2, 3, 4, 4, 6, 8, 8, 33, 64];

/**
 * Reductions that feed one another, along rows and nearly so. They are of integers, so every order gives one result.
 */
export function randomRows(seed: number): Case {
  const first = seeded(seed);
  const shape = [3, 8, SIZES.length].map((choices) => SIZES[Math.floor(first() * choices)]);
  const inputs = [shape, shape, [shape[2]], shape.with(2, 1)].map((sizes) => input(sizes, 'int32'));
  return caseOf(`random rows ${seed}`, inputs, (...parameters) => {
    const next = seeded(~seed);
    const pick = <T>(items: readonly T[]): T => items[Math.floor(next() * items.length)];
    const values = [...parameters];
    const recent = (): Value => pick(next() < 0.6 ? values.slice(-2) : values);
    const whole = (): Value => s.broadcastTo(recent(), shape);
    const reduced = (axes: number[]): Value => pick([s.sum, s.max, s.min, s.argmax])(whole(), axes, true);
    const mixed = (): Value => pick([s.add, s.sub, s.mul, s.maximum])(recent(), pick(values));
    const usual = [mixed, mixed, () => reduced([2]), () => s.sub(whole(), reduced([2]))];
    const rare = [
      () => reduced(pick([[1, 2], [1], [0], [0, 1, 2]])),
      () => s.reverse(whole(), [pick([0, 1, 2])]),
      () => s.reshape(s.transpose(whole(), [0, 2, 1]), shape),
      () => s.reshape(s.sum(s.reshape(whole(), [-1, shape[2]]), [1]), shape.with(2, 1)),
      () => s.scan('sum', recent(), -1),
    ];
    for (let i = 0; i < 12; i++) values.push(pick(next() < 0.8 ? usual : rare)());
    return [values[values.length - 1], pick(values), pick(values)];
  });
}
