// Where NVIDIA's libraries may be, and which of those found go together. Nothing is loaded here.

import { existsSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, isAbsolute, join, parse, resolve } from 'node:path';
import { type LibraryName, platform } from '@sinter/native';
import { buildOf, entriesOf, textOf } from './library-builds.js';

export type CudaMajor = 12 | 13;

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

/** The first NVRTC that knows each compute capability after 9.0. */
const FIRST_NVRTC: Readonly<Record<number, number>> = {
  100: 12080,
  101: 12080,
  103: 12090,
  110: 13000,
  120: 12080,
  121: 12090,
};

const inside = (folder: string, pattern = /^[^.]/): string[] =>
  entriesOf(folder, pattern).map((name) => join(folder, name));

/** The paths from `folder` that fit one of the table's patterns. */
const expand = (folder: string, pattern: string): string[] =>
  pattern
    .split('/')
    .reduce(
      (found, name) =>
        found.flatMap((each) =>
          name.endsWith('*') ? inside(each, new RegExp(`^${name.slice(0, -1)}`)) : join(each, name),
        ),
      [folder],
    );

const expandAll = (folder: string, patterns: readonly string[]): string[] =>
  patterns.flatMap((pattern) => expand(folder, pattern));

/** Where `sinter setup` unpacks NVIDIA's wheels, each in a folder of its own. */
export function ownFolder(variables: NodeJS.ProcessEnv = process.env): string {
  const { XDG_DATA_HOME, HOME } = variables;
  return resolve(XDG_DATA_HOME || join(HOME || homedir(), platform().dataFolder), 'sinter/libraries');
}

const wheelFolders = (site: string): string[] =>
  inside(join(site, 'nvidia')).flatMap((wheel) => expandAll(wheel, platform().wheelFolders));

const toolkitFolders = (prefix: string): string[] => expandAll(prefix, platform().toolkitFolders);

const sitesOf = (prefix: string): string[] => expandAll(prefix, platform().sites);

/** pyenv puts shims on `PATH`, and keeps its Pythons elsewhere. */
const prefixesOf = (bin: string): string[] =>
  basename(bin) === 'shims' ? inside(join(bin, '../versions')) : [dirname(bin)];

const loaderFolders = (root: string): string[] =>
  inside(join(root, 'etc/ld.so.conf.d'), /\.conf$/).flatMap((file) => textOf(file).match(/^\/[^#\s]+/gm) ?? []);

/** The places that may hold NVIDIA's libraries, best first. `root` is that of the system's own folders. */
export function searchPlaces(
  libraryPath: string,
  variables = process.env,
  root = parse(variables.SystemRoot ?? '/').root,
): Place[] {
  const { toolkits, systemFolders, loaderVariable } = platform();
  const list = (text = ''): string[] => text.split(delimiter).flatMap((folder) => folder.trim() || []);
  // Code is never loaded from the current folder just because some other program's variable has a relative entry.
  const paths = (name: string): string[] => list(variables[name]).filter(isAbsolute);
  const home = variables.HOME || homedir();
  const named = list(libraryPath).map((folder) => resolve(folder.replace(/^~(?=[\\/]|$)/, () => home)));
  const pythons = [
    ...paths('VIRTUAL_ENV'),
    ...paths('CONDA_PREFIX'),
    ...paths('PATH').flatMap(prefixesOf),
    join(home, '.local'),
  ];
  const system = [...loaderFolders(root).map((folder) => join(root, folder)), ...expandAll(root, systemFolders)];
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
    ['system', [paths(loaderVariable), ...expandAll(root, toolkits).map(toolkitFolders), system]],
  ];
  const seen = new Set<string>();
  const isNew = (folder: string): boolean => {
    try {
      return existsSync(folder) && seen.size < seen.add(realpathSync(folder)).size;
    } catch {
      // One folder that cannot be resolved, as on a network drive, must not end the search.
      return false;
    }
  };
  return groups
    .flatMap(([source, places]) => places.map((folders) => ({ source, folders: folders.filter(isNew) })))
    .filter(({ folders }) => folders.length > 0);
}

const foldersOf = (places: readonly Place[]): string[] => places.flatMap(({ folders }) => folders);

const findFiles = (folders: readonly string[], name: string): string[] =>
  folders.map((folder) => join(folder, name)).filter((path) => existsSync(path));

export const findFile = (folders: readonly string[], name: string): string | undefined => findFiles(folders, name)[0];

/** The parts of a cuDNN, in an order in which each finds those that it needs. */
export function partsOf(cudnn: string): string[] {
  const { cudnnPart } = platform();
  const rankOf = (path: string): number => ['ops', 'graph'].indexOf(cudnnPart.exec(basename(path))?.[1] as string);
  return inside(dirname(cudnn), cudnnPart)
    .filter((path) => existsSync(path))
    .sort((a, b) => rankOf(b) - rankOf(a))
    .map((path) => realpathSync(path));
}

/** The place in which `library` was found. */
export const placeOf = (places: readonly Place[], library: string): Place =>
  places.find(({ folders }) => folders.includes(dirname(library))) as Place;

/** Every copy of a library. The file names of cuDNN and NCCL do not say which CUDA they were built for. */
export const copiesOf = (places: readonly Place[], library: LibraryName, cuda = 0): string[] =>
  findFiles(foldersOf(places), platform().fileOf(library, cuda));

/** The copies that may suit `cuda`: those that the user named, and then the newest first. */
export function rankedCopies(places: readonly Place[], library: 'cudnn' | 'nccl', cuda: number): string[] {
  const rankOf = ({ path, version = 0 }: { path: string; version?: number }): number =>
    placeOf(places, path).source === 'SINTER_LIBRARY_PATH' ? Number.MAX_VALUE : version;
  return copiesOf(places, library)
    .map((path) => ({ path, ...buildOf(path) }))
    .filter((copy) => (copy.cuda ?? cuda) === cuda)
    .sort((a, b) => rankOf(b) - rankOf(a))
    .map(({ path }) => path);
}

export const bestCopy = (places: readonly Place[], library: 'cudnn' | 'nccl', cuda: number): string | undefined =>
  rankedCopies(places, library, cuda)[0];

/** The versions of CUDA that a driver can run. `driver` is as it says itself: 12040 for CUDA 12.4. */
export const majorsFor = (driver: number): CudaMajor[] => platform().majors.filter((major) => 1000 * major <= driver);

/** The helpers beside an NVRTC, each with the version in its name. */
export function builtinsOf(nvrtc: string, cuda: number): { path: string; version: number }[] {
  const { builtins } = platform();
  return inside(dirname(nvrtc), builtins).flatMap((path) => {
    const [, major, minor] = (builtins.exec(basename(path)) as string[]).map(Number);
    return major === cuda && existsSync(path) ? { path, version: 1000 * major + 10 * minor } : [];
  });
}

/** An NVRTC's version, told from its helper's name. Loading it to ask would rule out all others. */
export const nvrtcVersionOf = (nvrtc: string, cuda: number): number =>
  Math.max(1000 * cuda, ...builtinsOf(nvrtc, cuda).map(({ version }) => version));

/**
 * Chooses among the versions of CUDA that are complete. One whose NVRTC knows a card of that `architecture` wins, then the
 * one with more of the libraries that the user named, then one that has a cuDNN, then the one that was found earlier, and
 * then the newer. For a card that no NVRTC is known to know, the newest wins.
 */
export function chooseLibraries(
  places: readonly Place[],
  majors: readonly CudaMajor[],
  architecture = 0,
): LibrarySet | undefined {
  const needed = architecture <= 90 ? 0 : (FIRST_NVRTC[architecture] ?? Infinity);
  const fitOf = (nvrtc: string, cuda: number): number => needed && Math.min(needed, nvrtcVersionOf(nvrtc, cuda));
  const sets = majors.flatMap((cuda): LibrarySet[] => {
    const copies = copiesOf(places, 'nvrtc', cuda);
    const [nvrtc] = copies.toSorted((a, b) => fitOf(b, cuda) - fitOf(a, cuda));
    // The libraries beside an NVRTC that is too old for the card have no kernels for it either.
    const order = nvrtc === copies[0] ? places : [placeOf(places, nvrtc), ...places];
    const [[cudart], [cublasLt]] = [copiesOf(order, 'cudart', cuda), copiesOf(order, 'cublasLt', cuda)];
    if (!cudart || !nvrtc || !cublasLt) return [];
    return [{ cuda, cudart, nvrtc, cublasLt, cudnn: bestCopy(places, 'cudnn', cuda) }];
  });
  const named = ({ cuda: _, ...paths }: LibrarySet): number =>
    Object.values(paths).filter((path) => path && placeOf(places, path).source === 'SINTER_LIBRARY_PATH').length;
  const position = ({ cublasLt }: LibrarySet): number => places.indexOf(placeOf(places, cublasLt));
  return sets.sort(
    (a, b) =>
      fitOf(b.nvrtc, b.cuda) - fitOf(a.nvrtc, a.cuda) ||
      named(b) - named(a) ||
      Number(!a.cudnn) - Number(!b.cudnn) ||
      position(a) - position(b) ||
      b.cuda - a.cuda,
  )[0];
}
