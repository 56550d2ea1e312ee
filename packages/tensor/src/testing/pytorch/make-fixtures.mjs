// Asks PyTorch for the results and gradients of every case, and writes fixtures.jsonl.
//
//   node packages/tensor/src/testing/pytorch/make-fixtures.mjs [a python that has torch]

import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { CASES } from './cases.mjs';
import { FIXTURES, questionOf, sketchOf } from './fixtures.mjs';

const questions = [...new Map(CASES.map(questionOf).map((question) => [question.key, question])).values()];
const script = fileURLToPath(new URL('answer.py', import.meta.url));
const reply = execFileSync(process.argv[2] ?? 'python3', [script], {
  input: JSON.stringify(questions),
  maxBuffer: 2 ** 28,
  stdio: ['pipe', 'pipe', 'inherit'],
});
const { version, answers } = JSON.parse(reply);

const printed = (number) => (Number.isInteger(number) ? number : Number(number.toPrecision(12)));
const sketch = ({ elements }) => sketchOf(elements.map(Number)).map(printed).join(' ');
const lines = answers.map(({ results, gradients }, i) => ({
  key: questions[i].key,
  results: results.map((result) => [result.kind, result.shape, sketch(result)]),
  gradients: gradients.map((order) => order.map(sketch)),
}));
writeFileSync(FIXTURES, [{ torch: version }, ...lines].map((line) => `${JSON.stringify(line)}\n`).join(''));
