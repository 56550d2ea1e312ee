import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { afterAll, expect, onTestFinished, test } from 'vitest';

const folder = mkdtempSync(join(tmpdir(), 'sinter examples '));
afterAll(() => rmSync(folder, { recursive: true }));

const commandOf = (name, flags, paths = []) => [
  fileURLToPath(new URL(`../dist/${name}.js`, import.meta.url)),
  ...flags.split(' '),
  ...paths,
];
const run = async (...command) => (await promisify(execFile)(process.execPath, commandOf(...command))).stdout;
const lossesIn = (output) => [...output.matchAll(/loss ([\w.]+)/g)].map(([, loss]) => Number(loss));

function idx(shape, data) {
  const header = Buffer.alloc(4 + 4 * shape.length);
  for (const [i, word] of [0x800 + shape.length, ...shape].entries()) header.writeUInt32BE(word, 4 * i);
  return Buffer.concat([header, Uint8Array.from(data)]);
}

test('MNIST learns to tell stripes across from stripes down, and resumes', async () => {
  const labels = [0, 1];
  const pixels = labels.flatMap((down) => Array.from({ length: 784 }, (_, i) => ((down ? i : i / 28) & 2 ? 255 : 0)));
  for (const part of ['train', 't10k']) {
    writeFileSync(join(folder, `${part}-images-idx3-ubyte.gz`), gzipSync(idx([2, 28, 28], pixels)));
    writeFileSync(join(folder, `${part}-labels-idx1-ubyte`), idx([2], labels));
  }
  const paths = [join(folder, 'checkpoint'), folder];
  const losses = lossesIn(await run('mnist', '--epochs 15 --batch 2 --width 2 --checkpoint', paths));
  expect(losses.at(-1)).toBeLessThan(losses[0] / 2);
  const resumed = await run('mnist', '--epochs 16 --batch 2 --width 2 --checkpoint', paths);
  expect(resumed).toMatch(/^resuming after epoch 15\nepoch 16: loss .*, test accuracy 100.00%\n$/);
});

test("the U-Net's loss falls", async () => {
  const output = await run('unet3d', '--steps 6 --side 8 --batch 1 --width 2');
  const [first, last] = lossesIn(output);
  expect(last).toBeLessThan(first);
  expect(output).toMatch(/Dice score on new volumes: 0\.\d+; steps skipped: 0/);
  expect(output).toMatch(/Dice score on a larger volume, in 27 windows: 0\.\d*[1-9]/);
});

test('the GPT learns a text by heart, and recites it with one program', async () => {
  const path = join(folder, 'text');
  writeFileSync(path, 'abc'.repeat(10));
  const output = await run('gpt', '--steps 30 --layers 1 --width 16 --context 8 --batch 2 --prompt bc', [path]);
  expect(output).toContain('programs compiled while generating: 0\nbcabcabca\n');
});

test('the server gives each caller the embedding that it would get alone', async () => {
  const server = spawn(process.execPath, commandOf('embedding-server', '--port 0 --width 4 --layers 1 --batch 2'), {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const closed = once(server, 'close');
  onTestFinished(async () => {
    server.kill();
    await closed;
  });
  let url;
  for await (const line of createInterface(server.stdout)) {
    url = line.match(/http:\/\/127\.0\.0\.1:\d+/)?.[0];
    if (url) break;
  }
  server.stdout.resume();
  const post = (body) => fetch(url, { method: 'POST', body });
  const embed = async (text) => (await (await post(text)).json()).embedding;
  const texts = ['one', 'two', 'drei ✓', 'a text that is longer than thirty-two bytes'];
  const together = await Promise.all(texts.map(embed));
  for (const [i, text] of texts.entries()) {
    expect(await embed(text)).toEqual(together[i].map((x) => expect.closeTo(x, 2)));
    expect(Math.hypot(...together[i])).toBeCloseTo(1, 4);
  }
  expect(new Set(together.map(String)).size).toBe(4);
  const refusals = await Promise.all([post(''), post('x'.repeat(129)), fetch(url)]);
  expect(refusals.map(({ status }) => status)).toEqual([400, 400, 405]);
});
