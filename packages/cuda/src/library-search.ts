// Where NVIDIA's libraries may be, and which of those found go together. Nothing is loaded here.

import { existsSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, isAbsolute, join, resolve } from 'node:path';
import { buildOf, entriesOf, textOf } from './library-builds.js';

/** Newest first. */
export const CUDA_MAJORS = [13, 12] as const;
export type CudaMajor = (typeof CUDA_MAJORS)[number];

/** One installation: the folders of one Python environment, one toolkit and so on. */
export interface Place {
  readonly source: 'SINTER_LIBRARY_PATH' | 'sinter setup' | 'pip' | 'conda' | 'CUDA_HOME' | 'system';
  readonly folders: readonly string[];
}

/** The paths of libraries that were all built for one major version of CUDA. */
export interface LibrarySet {
  readonly cuda: CudaMajor;
  readonly cudart: string;
  readonly nvrtc: string;
  readonly cublasLt: string;
  readonly cudnn?: string;
}

const TOOLKIT_FOLDERS = ['lib64', 'lib', 'targets/x86_64-linux/lib'];
const SYSTEM_FOLDERS = ['/usr/lib/x86_64-linux-gnu', '/usr/lib64', '/usr/lib', '/usr/local/lib'];

const inside = (folder: string, pattern = /^[^.]/): string[] =>
  entriesOf(folder, pattern).map((name) => join(folder, name));

/** Where `sinter setup` unpacks NVIDIA's wheels, each in a folder of its own. */
export function ownFolder(variables: NodeJS.ProcessEnv = process.env): string {
  return resolve(variables.XDG_DATA_HOME || join(variables.HOME || homedir(), '.local/share'), 'sinter/libraries');
}

const wheelFolders = (site: string): string[] => inside(join(site, 'nvidia')).map((wheel) => join(wheel, 'lib'));

const toolkitFolders = (prefix: string): string[] => TOOLKIT_FOLDERS.map((folder) => join(prefix, folder));

function sitesOf(prefix: string): string[] {
  const pythons = ['lib', 'lib64'].flatMap((lib) => inside(join(prefix, lib), /^python3/));
  return pythons.flatMap((python) => [join(python, 'site-packages'), join(python, 'dist-packages')]);
}

/** pyenv puts shims on `PATH`, and keeps its Pythons elsewhere. */
const prefixesOf = (bin: string): string[] =>
  basename(bin) === 'shims' ? inside(join(bin, '../versions')) : [dirname(bin)];

const loaderFolders = (root: string): string[] =>
  inside(join(root, 'etc/ld.so.conf.d'), /\.conf$/).flatMap((file) => textOf(file).match(/^\/[^#\s]+/gm) ?? []);

/** The places that may hold NVIDIA's libraries, best first. `root` is that of the system's own folders. */
export function searchPlaces(libraryPath: string, variables = process.env, root = '/'): Place[] {
  const list = (text = ''): string[] => text.split(delimiter).flatMap((folder) => folder.trim() || []);
  // Code is never loaded from the current folder just because some other program's variable has a relative entry.
  const paths = (name: string): string[] => list(variables[name]).filter(isAbsolute);
  const home = variables.HOME || homedir();
  const named = list(libraryPath).map((folder) => resolve(folder.replace(/^~(?=\/|$)/, () => home)));
  const pythons = [
    ...paths('VIRTUAL_ENV'),
    ...paths('CONDA_PREFIX'),
    ...paths('PATH').flatMap(prefixesOf),
    join(home, '.local'),
  ];
  const toolkits = [...inside(join(root, 'usr/local'), /^cuda(-[\d.]+)?$/), join(root, 'opt/cuda')];
  const system = [...loaderFolders(root), ...SYSTEM_FOLDERS].map((folder) => join(root, folder));
  const anyFolders = (folder: string): string[] => [
    folder,
    ...toolkitFolders(folder),
    ...[folder, ...sitesOf(folder)].flatMap(wheelFolders),
  ];
  const groups: [Place['source'], string[][]][] = [
    ['SINTER_LIBRARY_PATH', named.map(anyFolders)],
    ['sinter setup', [inside(ownFolder(variables)).flatMap(wheelFolders)]],
    ['pip', [...paths('PYTHONPATH'), ...pythons.flatMap(sitesOf)].map(wheelFolders)],
    ['conda', paths('CONDA_PREFIX').map(toolkitFolders)],
    ['CUDA_HOME', [...paths('CUDA_HOME'), ...paths('CUDA_PATH')].map(toolkitFolders)],
    ['system', [paths('LD_LIBRARY_PATH'), ...toolkits.map(toolkitFolders), system]],
  ];
  const seen = new Set<string>();
  const isNew = (folder: string): boolean => existsSync(folder) && seen.size < seen.add(realpathSync(folder)).size;
  return groups
    .flatMap(([source, places]) => places.map((folders) => ({ source, folders: folders.filter(isNew) })))
    .filter(({ folders }) => folders.length > 0);
}

const foldersOf = (places: readonly Place[]): string[] => places.flatMap(({ folders }) => folders);

export const searchFolders = (libraryPath: string): string[] => foldersOf(searchPlaces(libraryPath));

const findFiles = (folders: readonly string[], name: string): string[] =>
  folders.map((folder) => join(folder, name)).filter((path) => existsSync(path));

export const findFile = (folders: readonly string[], name: string): string | undefined => findFiles(folders, name)[0];

/** The files beside `library` whose names match, one for each real file. */
export function siblingsOf(library: string, pattern: RegExp): string[] {
  const paths = inside(dirname(library), pattern).filter((path) => existsSync(path));
  return [...new Set(paths.map((path) => realpathSync(path)))];
}

/** The place in which `library` was found. */
export const placeOf = (places: readonly Place[], library: string): Place =>
  places.find(({ folders }) => folders.includes(dirname(library))) as Place;

/** Every copy of cuDNN 9 or NCCL 2, whose file names do not say which CUDA they were built for. */
export const copiesOf = (places: readonly Place[], library: 'cudnn' | 'nccl'): string[] =>
  findFiles(foldersOf(places), library === 'cudnn' ? 'libcudnn.so.9' : 'libnccl.so.2');

/** Of the copies that may suit `cuda`, the first that the user named, or else the newest. */
export function bestCopy(places: readonly Place[], library: 'cudnn' | 'nccl', cuda: number): string | undefined {
  const copies = copiesOf(places, library)
    .map((path) => ({ path, ...buildOf(path) }))
    .filter((copy) => (copy.cuda ?? cuda) === cuda);
  const named = copies.find(({ path }) => placeOf(places, path).source === 'SINTER_LIBRARY_PATH');
  return (named ?? copies.sort((a, b) => (b.version ?? 0) - (a.version ?? 0))[0])?.path;
}

/** The versions of CUDA that a driver can run. `driver` is as it says itself: 12040 for CUDA 12.4. */
export const majorsFor = (driver: number): CudaMajor[] => CUDA_MAJORS.filter((major) => 1000 * major <= driver);

/**
 * Chooses among the versions of CUDA that are complete. The one with more of the libraries that the user named wins,
 * then one that has a cuDNN, then the one that was found earlier, and then the newer.
 */
export function chooseLibraries(places: readonly Place[], majors: readonly CudaMajor[]): LibrarySet | undefined {
  const sets = majors.flatMap((cuda): LibrarySet[] => {
    const [cudart, nvrtc, cublasLt] = ['cudart', 'nvrtc', 'cublasLt'].map((name) =>
      findFile(foldersOf(places), `lib${name}.so.${cuda}`),
    );
    if (!cudart || !nvrtc || !cublasLt) return [];
    return [{ cuda, cudart, nvrtc, cublasLt, cudnn: bestCopy(places, 'cudnn', cuda) }];
  });
  const named = ({ cuda: _, ...paths }: LibrarySet): number =>
    Object.values(paths).filter((path) => path && placeOf(places, path).source === 'SINTER_LIBRARY_PATH').length;
  const position = ({ cublasLt }: LibrarySet): number => places.indexOf(placeOf(places, cublasLt));
  return sets.sort(
    (a, b) =>
      named(b) - named(a) || Number(!a.cudnn) - Number(!b.cudnn) || position(a) - position(b) || b.cuda - a.cuda,
  )[0];
}
