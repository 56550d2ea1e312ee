// Times an embedding script and a training script under `--import sinter/register`, and with Sinter registered by hand.
// It fails if the flag makes a request or an epoch more than 10% slower. Run `npm run build` first.
//
//   node conformance/apps/speed.mjs [embeddings] [training] [--rounds N] [--assets FOLDER]
//
// --rounds  how many processes each side gets, by default 2. Its best one counts, so a cold cache does not
// --assets  a folder with the set `traffic`, for a host with no network

import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { timingOf } from '@sinter/runtime/measure';
import { ROOT } from '../../scripts/setup/commands.mjs';
import { assetsFrom } from '../dist/assets/assets.js';
import { runCommand, UserError } from '../dist/command.js';

const MAX_RATIO = 1.1;

/** The reference device only shows that the scripts run. */
const IS_TRIAL = process.env.SINTER_DEVICE === 'cpu';

/** MiniLM, with a vocabulary of made-up words that is small enough to be written here. */
async function embedderIn(folder, assets) {
  const words = ['[PAD]', '[UNK]', ...Array.from({ length: 999 }, (_, i) => `w${i}`)];
  const vocab = Object.fromEntries(words.map((word, id) => [word, id]));
  const model = { type: 'WordPiece', vocab, unk_token: '[UNK]', continuing_subword_prefix: '##' };
  const absent = { normalizer: null, post_processor: null, decoder: null, added_tokens: [] };
  const files = {
    'config.json': { model_type: 'bert' },
    'tokenizer.json': { ...absent, pre_tokenizer: { type: 'BertPreTokenizer' }, model },
    'tokenizer_config.json': { tokenizer_class: 'BertTokenizer', pad_token: '[PAD]', model_max_length: 512 },
  };
  for (const [name, contents] of Object.entries(files))
    fs.writeFileSync(path.join(folder, name), JSON.stringify(contents));
  fs.mkdirSync(path.join(folder, 'onnx'));
  fs.writeFileSync(path.join(folder, 'onnx/model.onnx'), await assets.graph('minilm'));
  return folder;
}

const SCRIPTS = {
  embeddings: async (folder, assets) => ['timed-embeddings.mjs', await embedderIn(folder, assets), IS_TRIAL ? 1 : 240],
  training: () => ['timed-training.cjs', ...(IS_TRIAL ? [1, 2] : [64, 40])],
};

function runOnce([program, ...args], byHand) {
  const script = [path.join(ROOT, 'conformance/apps/programs', program), ...args.map(String)];
  const env = { SINTER_DEVICE: 'cuda', ...process.env, SINTER_LOG_MODELS: '1' };
  const start = performance.now();
  const command = byHand ? [...script, 'by-hand'] : ['--import', 'sinter/register', ...script];
  const { status, stdout, stderr } = spawnSync(process.execPath, command, { cwd: ROOT, env, encoding: 'utf8' });
  if (status !== 0) throw new UserError(`${program} failed:\n${stderr}`);
  if (!byHand && !/; 0 of \d+ nodes stay on the CPU/.test(stderr))
    throw new UserError(`Sinter did not run all of ${program}:\n${stderr}`);
  const { times, result } = JSON.parse(stdout);
  return { whole: performance.now() - start, warm: timingOf(times.slice(times.length >> 1)).median, result };
}

runCommand(async () => {
  const options = { rounds: { type: 'string', default: '2' }, assets: { type: 'string' } };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const names = positionals.length > 0 ? positionals : Object.keys(SCRIPTS);
  if (!names.every((name) => Object.hasOwn(SCRIPTS, name)) || !/^[1-9]\d*$/.test(values.rounds))
    throw new UserError('Usage: speed.mjs [embeddings] [training] [--rounds N] [--assets FOLDER]');
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'sinter-speed-'));
  process.once('exit', () => fs.rmSync(folder, { recursive: true, force: true }));
  let status = 0;
  for (const name of new Set(names)) {
    const script = await SCRIPTS[name](folder, assetsFrom(values.assets));
    const [flag, hand] = [[], []];
    for (let round = 0; round < Number(values.rounds); round++) {
      for (const side of round % 2 === 0 ? [flag, hand] : [hand, flag]) side.push(runOnce(script, side === hand));
    }
    const best = (key) => [flag, hand].map((runs) => Math.min(...runs.map((run) => run[key])));
    const describe = ([ours, theirs]) =>
      `${ours.toFixed(2)} ms with the flag, ${theirs.toFixed(2)} by hand (${(ours / theirs).toFixed(3)})`;
    const [ours, theirs] = best('warm');
    const agrees = Math.abs(flag[0].result - hand[0].result) < 1e-3;
    const verdict = !agrees ? 'FAILED: the results differ' : IS_TRIAL || ours <= MAX_RATIO * theirs ? 'ok' : 'FAILED';
    console.log(
      `${name}: ${verdict}\n  warm           ${describe(best('warm'))}\n  whole process  ${describe(best('whole'))}`,
    );
    if (verdict !== 'ok') status = 1;
  }
  return status;
});
