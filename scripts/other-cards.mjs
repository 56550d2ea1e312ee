// Has this machine's GPU act as other cards, and checks on each the kernels, the headline cases and a 4-bit decoder.
// Each argument is a value of SINTER_EMULATE, or `none`. The packages must be built.
//
//   node scripts/other-cards.mjs [--out FOLDER] [sm_75 sm_86 no-pools,no-pinning]

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { ROOT } from './setup/commands.mjs';

const { values, positionals } = parseArgs({ options: { out: { type: 'string' } }, allowPositionals: true });
const cards = positionals.length > 0 ? positionals : ['sm_75', 'sm_86', 'no-pools,no-pinning'];
const folder = path.resolve(values.out ?? path.join(ROOT, 'conformance/results/other-cards'));
const jobs = String(Math.max(1, Math.floor(os.availableParallelism() / (2 * cards.length))));

const CONFORMANCE = ['conformance/dist/main.js', '--no-peers', '--jobs', jobs];
const PARTS = {
  kernels: ['node_modules/vitest/vitest.mjs', 'run', 'cuda/src/kernels/', '-t', 'on the .?GPU', '--maxWorkers', jobs],
  headline: [...CONFORMANCE, '--quick', '--section', 'headline'],
  decoder: [...CONFORMANCE, '--section', 'language', 'generate-qwen3-600m-q4f16'],
};

/**
 * @param {string} card
 * @param {keyof typeof PARTS} part
 */
async function check(card, part) {
  const name = path.join(folder, `${card.replaceAll(',', '+')}-${part}`);
  const args = part === 'kernels' ? PARTS[part] : [...PARTS[part], '--json', `${name}.json`];
  const env = { ...process.env, SINTER_DEVICE: 'cuda', SINTER_EMULATE: card === 'none' ? '' : card, NO_COLOR: '1' };
  const [log, start] = [fs.openSync(`${name}.log`, 'w'), performance.now()];
  const [status] = await once(spawn(process.execPath, args, { cwd: ROOT, env, stdio: ['ignore', log, log] }), 'exit');
  fs.closeSync(log);
  const seconds = Math.round((performance.now() - start) / 1000);
  console.log(`${status === 0 ? 'passed' : 'FAILED'}  ${card}  ${part}  ${seconds} s  ${name}.log`);
  if (status !== 0) process.exitCode = 1;
}

/** In turn, since the first writes the model that the others read. */
async function checkDecoders() {
  await check(cards[0], 'decoder');
  await Promise.all(cards.slice(1).map((card) => check(card, 'decoder')));
}

fs.mkdirSync(folder, { recursive: true });
await Promise.all([checkDecoders(), ...cards.flatMap((card) => [check(card, 'kernels'), check(card, 'headline')])]);
