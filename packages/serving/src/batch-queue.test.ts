import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { BatchQueue } from './batch-queue.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Batches of up to 3 rows, which wait 10 ms and take 100. Items are words, whose first letter is their kind. */
function queueOf() {
  const started = [];
  const origin = performance.now();
  const queue = new BatchQueue(3, 10, (items) => {
    started.push(`${items.join(' ')} at ${Math.floor((performance.now() - origin) / 5) * 5}`);
    return new Promise((resolve) => setTimeout(resolve, 100));
  });
  const add = (words, rows = 1) => {
    for (const word of words.split(' ')) queue.add(word[0], word, rows);
  };
  return { started, add };
}

it('waits no longer than the longest wait, counted from the oldest item', async () => {
  const { started, add } = queueOf();
  add('a1');
  await vi.advanceTimersByTimeAsync(9);
  add('a2');
  await vi.runAllTimersAsync();
  expect(started).toEqual(['a1 a2 at 10']);
});

it('starts two full batches at once, and lets another grow until the model is idle', async () => {
  const { started, add } = queueOf();
  add('a1 a2 a3 a4 a5 a6 a7');
  expect(started).toEqual([]);
  await vi.advanceTimersByTimeAsync(50);
  add('a8');
  await vi.runAllTimersAsync();
  expect(started).toEqual(['a1 a2 a3 at 0', 'a4 a5 a6 at 0', 'a7 a8 at 100']);
});

it('never splits an item, nor exceeds the largest batch', async () => {
  const { started, add } = queueOf();
  add('a1 a2', 2);
  await vi.runAllTimersAsync();
  expect(started).toEqual(['a1 at 0', 'a2 at 100']);
});

it('does not let full batches starve a rare kind', async () => {
  const { started, add } = queueOf();
  add('b1');
  await vi.advanceTimersByTimeAsync(1);
  add('a1 a2 a3 a4 a5', 3);
  await vi.runAllTimersAsync();
  expect(started.slice(0, 4)).toEqual(['a1 at 0', 'a2 at 0', 'b1 at 100', 'a3 at 100']);
});
