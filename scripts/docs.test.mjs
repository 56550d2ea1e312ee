import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { build } from 'rolldown';
import { expect, onTestFinished, test } from 'vitest';
import { model, node, noise } from '../integrations/onnxruntime/src/testing/models.js';
import { ROOT } from './setup/commands.mjs';

const read = (page) => fs.readFileSync(path.join(ROOT, page), 'utf8');
const blocksIn = (text, language) =>
  Array.from(text.matchAll(new RegExp(`\`\`\`${language}\\n(.*?)\`\`\``, 'gs')), ([, code]) => code);

test("the architecture's example prints the graph and the programs that the page shows", () => {
  const section = read('docs/architecture.md').split('\n## ')[1];
  const env = { ...process.env, SINTER_DEVICE: 'cpu', SINTER_DEBUG: '1' };
  const args = ['--input-type=module', '--eval', blocksIn(section, 'js')[0]];
  const { status, stderr } = spawnSync(process.execPath, args, { cwd: ROOT, env, encoding: 'utf8' });
  expect(status, stderr).toBe(0);
  const shown = blocksIn(section, 'text');
  expect(shown).toHaveLength(3);
  for (const text of shown) expect(stderr).toContain(text);
});

const SN = "import * as sn from 'sinter';";

/** For each page: what its first example takes for granted, what is run after it, and what must then be printed. */
const EXAMPLES = {
  tensor: { prints: /Float32Array\(4\) \[\s*-?(0\.0|\S+e-)\S+\s+(0\.9|1)/ },
  'tensor-ops': {
    before: `${SN} const [w, b, x, labels] = [sn.zeros([2, 3]), sn.zeros([2]), sn.ones([1, 3]), sn.tensor([0], { dtype: 'int32' })];`,
    after: 'console.log(await grads.b.toArray());',
    prints: '[ -0.5, 0.5 ]',
  },
  'tensor-extending': {
    before: SN,
    after: 'console.log(await sn.grad((x) => roundStraightThrough(x).mul(3).sum())(sn.tensor([0.4])).toArray());',
    prints: '[ 3 ]',
  },
  'tensor-language': {
    before: `${SN} const prompt = [0, 1]; const model = { layers: [0], forward: (ids) => ids.add(1).remainder(8).oneHot(8).cast('float32').mul(99) };`,
    prints: /^2\n3\n4\n/,
  },
  tfjs: {
    before: 'const [model, images] = [{ predict: (x) => x.square() }, tf.tensor1d([3])];',
    after: 'console.log(tf.getBackend(), scores[0]);',
    prints: 'sinter 9',
  },
  onnxruntime: {
    before: 'const input = new ort.Tensor(new Float32Array(3 * 224 * 224).fill(2), [1, 3, 224, 224]);',
    after: 'console.log(outputs.y.data[0]);',
    prints: /provider: 'sinter'.*\n-2\n/s,
  },
  settings: { after: 'console.log(configure({}).precision);', prints: 'fp16' },
  throughput: {
    before: 'const model = { forward: (ids) => ids.sum(1) };',
    after: 'console.log(await answer(new Int32Array(64).fill(2)));',
    prints: '[ 128 ]',
  },
  profiling: { prints: 'matmul+relu' },
};

test.each(Object.entries(EXAMPLES))(
  'the first example in %s.md runs',
  async (page, { before = '', after = '', prints }) => {
    const folder = fs.mkdtempSync(path.join(ROOT, '.cache/docs-'));
    onTestFinished(() => fs.rmSync(folder, { recursive: true }));
    const [input, file] = ['example.ts', 'example.mjs'].map((name) => path.join(folder, name));
    fs.writeFileSync(input, [before, blocksIn(read(`docs/${page}.md`), '[jt]s')[0], after].join('\n'));
    const onnx = model({ inputs: { input: noise([1, 3, 224, 224]) }, nodes: [node('Neg', 'input', 'y')] });
    fs.writeFileSync(path.join(folder, 'resnet.onnx'), onnx);
    await build({
      input,
      external: /^(sinter|node:|@tensorflow|onnxruntime)/,
      transform: { target: 'es2023' },
      output: { file },
    });
    const { status, stdout, stderr } = spawnSync(process.execPath, [file], { cwd: folder, encoding: 'utf8' });
    expect(status, stderr).toBe(0);
    expect(stdout).toMatch(prints);
  },
);

const PAGES = [
  ...['README.md', 'CONTRIBUTING.md', 'conformance/README.md', 'examples/README.md'],
  ...fs.readdirSync(path.join(ROOT, 'docs')).flatMap((file) => (file.endsWith('.md') ? `docs/${file}` : [])),
];

const anchorsOf = (page) =>
  Array.from(read(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test.each(PAGES)('the links in %s lead somewhere', (page) => {
  const links = Array.from(
    read(page)
      .replace(/```.*?```/gs, '')
      .matchAll(/\]\((?!https?:)([^)\s]+)\)/g),
    ([, link]) => link,
  );
  const isBroken = (link) => {
    const [file, anchor] = link.split('#');
    const target = file ? path.join(page, '..', file) : page;
    return !fs.existsSync(path.join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
  };
  expect(links.filter(isBroken)).toEqual([]);
});
