import { expect, test } from 'vitest';
import * as s from './index.js';

test('drops the entry used longest ago, and reports every drop', () => {
  const dropped = [];
  const cache = new s.Lru(2, (item) => dropped.push(item));
  cache.set('a', 1);
  cache.set('b', 2);
  expect(cache.obtain('a', () => 9)).toBe(1);
  cache.set('c', 3);
  cache.set('a', 4);
  expect([cache.get('b'), cache.size, dropped]).toEqual([undefined, 2, [2, 1]]);
  cache.clear();
  expect([cache.size, dropped]).toEqual([0, [2, 1, 3, 4]]);
});

test('a look with `has` is no use', () => {
  const cache = new s.Lru(2);
  for (const key of 'ab') cache.set(key, key);
  for (const key of 'baab') cache.get(key);
  expect(cache.has('a')).toBe(true);
  cache.set('c', 'c');
  expect([...'abc'].map((key) => cache.has(key))).toEqual([false, true, true]);
});
