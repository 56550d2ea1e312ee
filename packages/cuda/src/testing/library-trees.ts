import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { searchPlaces } from '../discovery/library-search.js';

export const SITE = 'lib/python3.12/site-packages';

/** A folder laid out as a machine's root, with empty files for libraries. It lasts for one test. */
export class Machine {
  root = mkdtempSync(join(tmpdir(), 'sinter-machine-'));

  constructor() {
    onTestFinished(() => rmSync(this.root, { recursive: true, force: true }));
  }

  path(...parts) {
    return join(this.root, ...parts);
  }

  put(file, contents = '') {
    mkdirSync(dirname(this.path(file)), { recursive: true });
    writeFileSync(this.path(file), contents);
    return this;
  }

  cuda(folder, major) {
    for (const name of ['cudart', 'nvrtc', 'cublasLt']) this.put(`${folder}/lib${name}.so.${major}`);
    return this;
  }

  /** A library as system packages install it: the version is in the name of the real file. */
  versioned(folder, name, version) {
    this.put(`${folder}/lib${name}.so.${version}`);
    symlinkSync(`lib${name}.so.${version}`, this.path(folder, `lib${name}.so.${version[0]}`));
    return this;
  }

  wheel(site, name, cuda, version) {
    const file = `nvidia/${name}/lib/lib${name}.so.${version[0]}`;
    this.put(`${site}/${file}`, 'x'.repeat(cuda));
    return this.put(`${site}/nvidia_${name}_cu${cuda}-${version}.dist-info/RECORD`, `${file},sha256=,${cuda}\r\n`);
  }

  /** The variables' paths are relative to the root. */
  places(variables = {}) {
    const rooted = Object.entries({ HOME: 'home', ...variables }).map(([name, list]) => [
      name,
      list.replace(/[^:]+/g, (folder) => this.path(folder)),
    ]);
    const { SINTER_LIBRARY_PATH = '', ...others } = Object.fromEntries(rooted);
    return searchPlaces(SINTER_LIBRARY_PATH, others, this.root);
  }
}
