import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { PRELUDE } from '../kernels/index.js';

const require = createRequire(import.meta.url);
const here = dirname(fileURLToPath(import.meta.url));
export const TOOLS = join(here, '../../../../.cache');

/** Builds C++ into a shared library, unless the same text has been built before. */
function build(text, extension, flags) {
  const name = createHash('sha256').update(`${flags} ${text}`).digest('hex');
  const path = join(TOOLS, 'host-kernels', `${name}.${extension}`);
  if (existsSync(path)) return path;
  mkdirSync(dirname(path), { recursive: true });
  const draft = `${path}.${process.pid}`;
  const command = ['-std=c++17', '-shared', '-fPIC', ...flags, '-x', 'c++', '-', '-o', draft];
  execFileSync(process.env.CXX ?? 'g++', command, { input: text, stdio: 'pipe' });
  renameSync(draft, path);
  return path;
}

let launcher;

export function hostLauncher() {
  const headers = require('node-api-headers').include_dir;
  launcher ??= require(build(readFileSync(join(here, 'host-launcher.cc'), 'utf8'), 'node', ['-O1', '-I', headers]));
  return launcher;
}

/** Builds kernels into one library for the host. A misaligned access traps, as it would on a GPU. */
export function compileForHost(sources) {
  const kernels = sources.map((whole, i) => {
    const source = whole.slice(PRELUDE.length).replaceAll('extern "C" ', '');
    const parameters = / run\((.*)\) \{/.exec(source)[1];
    const batch = /Batch<.*>/.exec(parameters);
    const words = batch ? `*(const ${batch[0]}*)words` : parameters.split(',').map((_, word) => `words[${word}]`);
    return `${source.replace(' run(', ` kernel${i}(`)}
extern "C" void entry${i}(HostThread* thread, const i64* words) { current = thread; kernel${i}(${words}); }`;
  });
  const text = [readFileSync(join(here, 'host-shim.h'), 'utf8'), PRELUDE, ...kernels].join('\n');
  const flags = ['-w', '-fno-strict-aliasing', '-fsanitize=alignment', '-fsanitize-undefined-trap-on-error'];
  const library = build(text, 'so', flags);
  return kernels.map((kernel, i) => ({
    library,
    symbol: `entry${i}`,
    barriers: /__sync|__shfl|exchange\(/.test(kernel),
  }));
}
