import { expect, test } from 'vitest';
import { scheduleOf } from './schedule.js';

const MIB = 2 ** 20;

/** A chain on one stream that is done with a large buffer early, and a piece with scratch on another stream. */
function scheduleWith(scratch, at) {
  const inArena = (offset, bytes) => ({ bytes, capacity: bytes, place: { kind: 'arena', offset } });
  const buffers = [inArena(0, MIB), inArena(MIB, 8 * MIB)];
  const chain = Array.from({ length: 20 }, (_, i) => ({ inputs: [], outputs: [i < 2 ? 1 : 0], stream: 0, scratch: 0 }));
  const steps = chain.toSpliced(at, 0, { inputs: [], outputs: [], stream: 1, scratch });
  const pieces = steps.map((piece, step) => ({ ...piece, step, launches: [{ slots: [] }] }));
  const schedule = scheduleOf({ buffers, steps, arenaBytes: 9 * MIB, updates: [] }, pieces);
  return { offset: schedule.scratch[at] / MIB, size: schedule.bytes / MIB, after: schedule.launches[at].after };
}

test('scratch takes an idle part of the arena, and waits for those who used it', () => {
  expect(scheduleWith(8 * MIB, 15)).toEqual({ offset: 1, size: 9, after: [1] });
});

test('scratch lies beyond the arena if no part is idle and large enough', () => {
  expect(scheduleWith(8 * MIB, 3)).toEqual({ offset: 9, size: 17, after: [] });
  expect(scheduleWith(9 * MIB, 15)).toEqual({ offset: 9, size: 18, after: [] });
});
