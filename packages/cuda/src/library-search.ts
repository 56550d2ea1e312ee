import { existsSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';

const SYSTEM_FOLDERS = ['/usr/local/cuda/lib64', '/usr/lib/x86_64-linux-gnu', '/usr/lib64', '/usr/local/lib'];

function entriesOf(folder: string): string[] {
  try {
    return readdirSync(folder).sort();
  } catch {
    return [];
  }
}

/** The library folders of NVIDIA's wheels in a Python installation. */
function wheelFolders(prefix: string): string[] {
  const pythons = entriesOf(join(prefix, 'lib')).filter((name) => name.startsWith('python3'));
  const roots = pythons.flatMap((python) =>
    ['site-packages', 'dist-packages'].map((packages) => join(prefix, 'lib', python, packages, 'nvidia')),
  );
  return roots.flatMap((root) => entriesOf(root).map((name) => join(root, name, 'lib')));
}

/** The folders that may hold NVIDIA's libraries, best first. */
export function searchFolders(libraryPath: string, variables: NodeJS.ProcessEnv = process.env): string[] {
  const list = (text = ''): string[] => text.split(delimiter).filter((folder) => folder !== '');
  const prefixes = [
    ...list(variables.VIRTUAL_ENV),
    ...list(variables.CONDA_PREFIX),
    ...list(variables.PATH).map((folder) => dirname(folder)),
    join(homedir(), '.local'),
  ];
  const folders = [
    ...list(libraryPath),
    ...prefixes.flatMap(wheelFolders),
    ...list(variables.CONDA_PREFIX).map((prefix) => join(prefix, 'lib')),
    ...list(variables.CUDA_HOME).map((prefix) => join(prefix, 'lib64')),
    ...list(variables.LD_LIBRARY_PATH),
    ...SYSTEM_FOLDERS,
  ];
  return [...new Set(folders)].filter((folder) => existsSync(folder));
}

export const findFile = (folders: readonly string[], name: string): string | undefined =>
  folders.map((folder) => join(folder, name)).find((path) => existsSync(path));

/** The files beside `library` whose names match, one for each real file. */
export function siblingsOf(library: string, pattern: RegExp): string[] {
  const paths = entriesOf(dirname(library)).filter((name) => pattern.test(name));
  return [...new Set(paths.map((name) => realpathSync(join(dirname(library), name))))];
}

/** A cuDNN's version, as 91900 for 9.19.0, without loading it: a process can hold only one. It is 0 if nothing says. */
function cudnnVersionOf(library: string): number {
  const header = join(dirname(library), '../include/cudnn_version.h');
  const parts =
    /\.so\.(\d+)\.(\d+)\.(\d+)$/.exec(realpathSync(library)) ??
    /CUDNN_MAJOR (\d+)\s+#define CUDNN_MINOR (\d+)\s+#define CUDNN_PATCHLEVEL (\d+)/.exec(
      existsSync(header) ? readFileSync(header, 'utf8') : '',
    );
  return parts ? 10000 * Number(parts[1]) + 100 * Number(parts[2]) + Number(parts[3]) : 0;
}

/** The cuDNN 9 in `libraryPath` if there is one, and otherwise the newest in `folders`. */
export function findCudnn(libraryPath: string, folders: readonly string[]): string | undefined {
  const name = 'libcudnn.so.9';
  const found = folders.flatMap((folder) => findFile([folder], name) ?? []);
  const chosen = found.find((path) => libraryPath.split(delimiter).some((folder) => join(folder, name) === path));
  return chosen ?? found.toSorted((a, b) => cudnnVersionOf(b) - cudnnVersionOf(a))[0];
}
