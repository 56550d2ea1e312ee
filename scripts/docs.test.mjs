import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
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
