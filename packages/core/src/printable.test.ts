import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { SinterError } from './errors.js';
import { printable } from './printable.js';

test('control characters are escaped as JSON reads them, and nothing else is', () => {
  const text = 'é 半\x1b[2J\n\r\x7f\x9b\u202e\u2028';
  expect(printable(text)).toBe('é 半\\u001b[2J\\n\\u000d\\u007f\\u009b\\u202e\\u2028');
  expect(JSON.parse(`"${printable(text)}"`)).toBe(text);
});

test('an error is safe to print, with its cause', () => {
  const error = new SinterError('UNSUPPORTED', 'a\x1b\nb', { cause: new Error('c\x1b $&\n  d\n') });
  expect([error.message, error.cause.message]).toEqual(['a\\u001b\\nb', 'c\\u001b $& d']);
  expect(inspect(error)).not.toContain('\x1b');
});
