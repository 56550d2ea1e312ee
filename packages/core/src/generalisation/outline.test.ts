import { expect, test } from 'vitest';
import * as s from '../index.js';

/** It has every kind of number: sizes, offsets, pads, literals and a scalar's role, in a call too, and a message. */
function listingAt(n, role = 'input') {
  const parameters = [
    s.parameter({ shape: [n, 9], dtype: 'float32' }),
    s.parameter({ shape: [], dtype: 'int64' }),
    s.parameter({ shape: [9], dtype: 'float32' }),
  ];
  const [x, count, weight] = parameters;
  const [inner] = s.call(['scaled', n], [x], ([y]) => [s.mul(s.narrow(y, 1, n, 2), n + 0.5)]);
  const padded = s.pad(s.add(x, weight), [
    [n, 1],
    [0, n],
  ]);
  const outputs = [inner, s.check(padded, s.less(count, n), `under ${n}`), s.add(count, 2n ** 60n + 1n)];
  return s.listingOf({ parameters, outputs }, ['input', role, 'weight'], s.traverse(outputs));
}

test('a graph is made again from its outline and any other graph of its structure', () => {
  const [template, first] = [s.flattenListing(listingAt(2)), s.outlineOf(listingAt(2))];
  for (const role of ['input', 'scalar']) {
    const outline = s.outlineOf(listingAt(5, role));
    expect(outline.structure).toBe(first.structure);
    expect(s.withOutline(template, outline)).toEqual(s.flattenListing(listingAt(5, role)));
  }
  expect(s.withOutline(template, first)).toEqual(template);
});

test('a weight is part of the structure', () => {
  expect(s.outlineOf(listingAt(2, 'weight')).structure).not.toBe(s.outlineOf(listingAt(2)).structure);
});
