// Whole processes: how they end, and what they do without a GPU. They use the built package.

import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { floats } from './testing/models.js';
import { residualNetwork } from './testing/networks.js';
import { expectNumbers, numbersOf, onCpu } from './testing/sessions.js';

const folder = mkdtempSync(join(tmpdir(), 'sinter-'));
afterAll(() => rmSync(folder, { recursive: true }));

function save(name, options) {
  const path = join(folder, `${name}.onnx`);
  writeFileSync(path, residualNetwork(options));
  return path;
}

function runChild(scenario, path, variables = {}) {
  const env = { ...process.env, SINTER_PRECISION: 'fp32', ...variables };
  const script = join(import.meta.dirname, 'testing/child.mjs');
  const options = { env, encoding: 'utf8', timeout: 100_000, killSignal: 'SIGKILL' };
  const { status, signal, stdout, stderr } = spawnSync(process.execPath, [script, scenario, path], options);
  return { ending: signal ?? status, lines: stdout.trim().split('\n'), stderr };
}

async function expectLogits(line, path) {
  const { y } = await (await onCpu(path)).run({ x: floats(new Array(768).fill(0.5), [1, 3, 16, 16]) });
  expectNumbers(JSON.parse(line), numbersOf(y));
}

describe.for([
  ['whole', save('whole')],
  ['mixed', save('mixed', { mixed: true })],
])('a process with a %s model', ([, path]) => {
  it.for([
    ['ends by itself with a session left open', 'end'],
    ['goes on after its workers are terminated in mid-run', 'terminate'],
  ])('%s', async ([, scenario]) => {
    const { ending, lines, stderr } = runChild(scenario, path);
    expect(ending, stderr).toBe(0);
    await expectLogits(lines[0], path);
  });

  it.for([
    ['exit', 7],
    ['throw', 1],
    ['exitInWorker', 7],
    ['exitWithWorker', 7],
    ['exitInDownload', 7],
  ])('neither hangs nor crashes in mid-run: %s', ([scenario, status]) => {
    const { ending, stderr } = runChild(scenario, path);
    expect(ending, stderr).toBe(status);
    expect(stderr.includes('on purpose')).toBe(scenario === 'throw');
  });
});

it('without a GPU, warns once and uses the CPU provider, unless it is strict', async () => {
  const path = save('no-gpu');
  const { ending, lines, stderr } = runChild('noGpu', path, { SINTER_DEVICE: 'auto', CUDA_VISIBLE_DEVICES: '' });
  expect(ending, stderr).toBe(0);
  expect(stderr.match(/SINTER_NO_GPU/g)).toHaveLength(1);
  await expectLogits(lines[0], path);
  expect(lines[1]).toMatch(/^none, so ONNX Runtime's CPU provider: ./);
  expect(lines.at(-1)).toBe('NO_GPU');
});
