import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { NEWEST_OPSET, RULES, SUBJECTS } from './rules.js';

const MANUAL = fileURLToPath(new URL('../../../../docs/onnxruntime.md', import.meta.url));
const GENERATED = /(?<=<!-- coverage: [^>]*-->\n).*?(?=<!-- end of coverage -->)/s;

/** The columns are aligned, as the formatter leaves them. */
function table(heads, rows) {
  const widths = heads.map((_, i) => Math.max(...[heads, ...rows].map((cells) => cells[i].length)));
  const line = (cells) => `| ${cells.map((cell, i) => cell.padEnd(widths[i])).join(' | ')} |`;
  return [heads, widths.map((width) => '-'.repeat(width)), ...rows].map(line).join('\n');
}

/** Those of another domain come last, and name it once. */
function listOf(names) {
  const prefix = 'com.microsoft.';
  const others = names.filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
  const standard = names.filter((name) => !name.startsWith(prefix));
  const lists = [standard.sort().join(', '), others.length > 0 && `com.microsoft: ${others.sort().join(', ')}`];
  return lists.filter(Boolean).join('; ');
}

/** A row for each text that rules have under `field`, with their operators. */
function rowsOf(field) {
  const namesWith = (text) => [...RULES].flatMap(([name, rule]) => (rule[field] === text ? name : []));
  const texts = new Set([...RULES.values()].flatMap((rule) => rule[field] ?? []));
  return [...texts].map((text) => [listOf(namesWith(text)), text]);
}

function coverage() {
  const subjects = Object.entries(SUBJECTS).map(([subject, rules]) => [subject, listOf(Object.keys(rules))]);

  const sections = [
    `Sinter has ${RULES.size} operators. Those of the default domain are for opsets 7 to ${NEWEST_OPSET}.`,
    table(['Subject', 'Operators'], subjects),
    table(['Operators', 'Left to the CPU provider'], rowsOf('except')),
    table(['Operators', 'Sizes that they pin'], rowsOf('pins')),
  ];
  return `\n${sections.join('\n\n')}\n\n`;
}

it('are what the manual says; running this file with `--update` rewrites its tables', async () => {
  const manual = readFileSync(MANUAL, 'utf8');
  expect(manual).toMatch(GENERATED);
  await expect(manual.replace(GENERATED, coverage)).toMatchFileSnapshot(MANUAL);
});

it('name each operator once', () => {
  expect(Object.values(SUBJECTS).flatMap(Object.keys)).toHaveLength(RULES.size);
});
