// What a copy of cuDNN or NCCL is, told from what its installer left. Loading it to ask would rule out all others.

import { readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';

export interface Build {
  /** As 91900 for 9.19.0. */
  readonly version?: number;
  /** The major version of CUDA that it was built for. */
  readonly cuda?: number;
}

/** The names in a folder that match. One that cannot be read has none. */
export function entriesOf(folder: string, pattern: RegExp): string[] {
  try {
    return readdirSync(folder)
      .filter((name) => pattern.test(name))
      .sort();
  } catch {
    return [];
  }
}

/** Empty for a file that cannot be read. */
export function textOf(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch {
    return '';
  }
}

function versionIn(text: string, pattern = /(\d+)\.(\d+)\.(\d+)/): number | undefined {
  const [, major, minor, patch] = pattern.exec(text)?.map(Number) ?? [];
  return major === undefined ? undefined : 10000 * major + 100 * minor + patch;
}

const numberIn = (text: string, pattern: RegExp): number | undefined => Number(pattern.exec(text)?.[1]) || undefined;

/** The wheels for CUDA 12 and 13 install the same paths, so with both the files' sizes tell which came last. */
function ofWheel(folder: string, name: string): Build | undefined {
  const site = join(folder, '../../..');
  const records = entriesOf(site, new RegExp(`^nvidia_${name}_cu\\d+-.*\\.dist-info$`));
  const isIntact = (record: string): boolean =>
    [...textOf(join(site, record, 'RECORD')).matchAll(/^(.*\.(?:so\.\d+|dll)),.*,(\d+)\r?$/gm)].every(
      ([, file, size]) => statSync(join(site, file), { throwIfNoEntry: false })?.size === Number(size),
    );
  const record = records.length > 1 ? records.find(isIntact) : records[0];
  if (record === undefined || basename(join(folder, '../..')) !== 'nvidia') return undefined;
  return { version: versionIn(record), cuda: numberIn(record, /_cu(\d+)-/) };
}

function ofConda(folder: string, name: string): Build | undefined {
  const records = join(folder, '../conda-meta');
  const [record] = entriesOf(records, new RegExp(`^(lib)?${name}-\\d.*\\.json$`));
  if (record === undefined) return undefined;
  return { version: versionIn(record), cuda: numberIn(textOf(join(records, record)), /"cuda-version[ >=]+(\d+)/) };
}

/** NVIDIA's archives, Debian packages and toolkits all have the version of CUDA in a name. */
function ofNames(library: string, name: string): Build {
  const header = textOf(join(dirname(library), `../include/${name}_version.h`));
  const packages = entriesOf('/var/lib/dpkg/info', new RegExp(`^lib${name}\\d-cuda-\\d+.*\\.list$`));
  const owner = packages.find((list) => textOf(join('/var/lib/dpkg/info', list)).split('\n').includes(library));
  return {
    version:
      versionIn(library, /\.so\.(\d+)\.(\d+)\.(\d+)$/) ??
      versionIn(header, /_MAJOR (\d+)\s+#define \w+_MINOR (\d+)\s+#define \w+_PATCHLEVEL (\d+)/),
    cuda: numberIn(owner ?? library, /.*[\\/_+-]cuda-?(1\d)(?!\d)/),
  };
}

/** Each part is absent if nothing says. */
export function buildOf(path: string): Build {
  const name = basename(path).replace(/^lib|\.so.*|64_\d+\.dll$/g, '');
  const library = realpathSync(path);
  // Some installers link each file to a store of their own, and some users link a file into a folder of theirs.
  for (const folder of [dirname(path), dirname(library)]) {
    const build = ofWheel(folder, name) ?? ofConda(folder, name);
    if (build) return build;
  }
  return ofNames(library, name);
}
