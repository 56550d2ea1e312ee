import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { RULES } from './rules.js';

it('are the operators that the manual lists', () => {
  const manual = readFileSync(new URL('../../../../docs/onnxruntime.md', import.meta.url), 'utf8');
  const rows = manual
    .split(/\| Subject +\| Operators +\|/)[1]
    .split('\n\n')[0]
    .trim()
    .split('\n')
    .slice(1);
  const listed = rows.flatMap((row) => row.split('|')[2].trim().split(', '));
  expect(listed.sort()).toEqual([...RULES.keys()].sort());
});
