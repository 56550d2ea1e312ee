import { type Coroutine, messageOf, SinterError } from '@sinter/core';
import type { CudaAddon, LibraryKind } from '@sinter/native';
import { resultOf } from './jobs.js';
import { buildOf } from './library-builds.js';
import {
  bestCopy,
  CUDA_MAJORS,
  chooseLibraries,
  copiesOf,
  findFile,
  type LibrarySet,
  majorsFor,
  type Place,
  searchPlaces,
  siblingsOf,
} from './library-search.js';

/** As the libraries give them: 13000 for CUDA 13.0, and 91900 for cuDNN 9.19.0. */
export interface Versions {
  readonly driver: number;
  readonly nvrtc: number;
  readonly cublasLt: number;
  /** Absent when there is no cuDNN that can be used. */
  readonly cudnn?: number;
}

/** A version of the driver or of NVRTC, for people. */
export const cudaVersionText = (version: number): string => `${Math.floor(version / 1000)}.${(version % 1000) / 10}`;

/** A version of cuBLASLt, cuDNN or NCCL, for people. */
export const libraryVersionText = (version: number): string =>
  `${Math.floor(version / 10000)}.${Math.floor(version / 100) % 100}.${version % 100}`;

const DRIVER = 'libcuda.so.1';
/** Where WSL, Kubernetes and NixOS put the driver, at times without telling the loader. */
const DRIVER_FOLDERS = ['/usr/lib/wsl/lib', '/usr/local/nvidia/lib64', '/run/opengl-driver/lib'];
const UPDATE = 'Update it to release 525 or later.';
const ABSENT = /^libcuda\.so\.1: cannot open shared object file/;

function driverFault(complaint: string): string {
  const visible = process.env.CUDA_VISIBLE_DEVICES;
  if (ABSENT.test(complaint)) {
    return `NVIDIA's driver was not found (no ${DRIVER}). Install it, or start the container with \`--gpus all\`.`;
  }
  if (/too old/.test(complaint)) return `the NVIDIA driver is too old for CUDA 12 (${complaint}). ${UPDATE}`;
  if (/_(NO|INVALID)_DEVICE/.test(complaint) && visible !== undefined) {
    const setting = `CUDA_VISIBLE_DEVICES=${JSON.stringify(visible)}`;
    return `${setting} leaves no GPU visible. Unset it, or give it a number that \`nvidia-smi -L\` lists.`;
  }
  const cures: [RegExp, string][] = [
    [/_STUB_LIBRARY|error 34$/, "That is the toolkit's stub: take its `stubs` folder out of LD_LIBRARY_PATH."],
    [/_DRIVER_MISMATCH/, 'Its library and its kernel module differ, as they do after an update: restart the machine.'],
    [/_COMPAT_NOT_SUPPORTED/, "This GPU cannot use the toolkit's `compat` folder: take it off the loader's path."],
    [/_SYSTEM_NOT_READY/, "Start NVIDIA's fabric manager."],
  ];
  const cure = cures.find(([sign]) => sign.test(complaint))?.[1] ?? 'Check that `nvidia-smi` lists a GPU.';
  return `the NVIDIA driver cannot be used (${complaint}). ${cure}`;
}

const open = (addon: CudaAddon, kind: LibraryKind, path: string): Coroutine<number> =>
  resultOf(addon, addon.openLibrary(kind, path));

/** Gives the newest CUDA that the driver can run, or throws `NO_GPU` with the cause and the cure. */
export function* loadDriver(addon: CudaAddon, path = DRIVER): Coroutine<number> {
  let version: number;
  try {
    version = yield* open(addon, 'driver', path);
  } catch (cause) {
    const elsewhere = path === DRIVER && ABSENT.test(messageOf(cause)) && findFile(DRIVER_FOLDERS, DRIVER);
    if (elsewhere) return yield* loadDriver(addon, elsewhere);
    throw new SinterError('NO_GPU', driverFault(messageOf(cause)), { cause });
  }
  if (majorsFor(version).length > 0) return version;
  const newest = cudaVersionText(version);
  throw new SinterError('NO_GPU', `the NVIDIA driver is too old for CUDA 12 (it runs up to ${newest}). ${UPDATE}`);
}

/** Starts the driver that has been loaded, or throws `NO_GPU` with the cause and the cure. */
export function* startDriver(addon: CudaAddon): Coroutine<void> {
  try {
    yield* resultOf(addon, addon.startDriver());
  } catch (cause) {
    throw new SinterError('NO_GPU', driverFault(messageOf(cause)), { cause });
  }
}

/** Loads the driver and starts it. */
export function* openDriver(addon: CudaAddon): Coroutine<number> {
  const version = yield* loadDriver(addon);
  yield* startDriver(addon);
  return version;
}

const cureWith = (options = ''): string => `Run \`npx sinter setup${options}\`, or set SINTER_LIBRARY_PATH.`;

/** A Python environment has a dozen folders, which are named here by the one that holds them. */
function lookedIn(places: readonly Place[]): string {
  const folders = places.flatMap(({ folders }) => folders.map((folder) => folder.replace(/\/nvidia\/\w+\/lib$/, '')));
  return `looked in: ${[...new Set(folders)].join(', ')}`;
}

function whyNoCopy(places: readonly Place[], library: 'cudnn' | 'nccl', cuda: number): string {
  const [other] = copiesOf(places, library);
  return other ? `${other} is for CUDA ${buildOf(other).cuda}, not ${cuda}` : lookedIn(places);
}

function whyNoCuda(places: readonly Place[], driver: number): string {
  const newer = chooseLibraries(places, CUDA_MAJORS);
  if (newer) {
    const problem = `the NVIDIA driver is too old for the CUDA ${newer.cuda} that was found (${newer.cublasLt})`;
    return `${problem}: it runs up to ${cudaVersionText(driver)}. Update it, or run \`npx sinter setup\` for CUDA 12.`;
  }
  const folders = places.flatMap((place) => place.folders);
  const lacks = majorsFor(driver).map((cuda) => {
    const files = ['cudart', 'nvrtc', 'cublasLt'].map((name) => `lib${name}.so.${cuda}`);
    return `CUDA ${cuda} lacks ${files.filter((file) => !findFile(folders, file)).join(', ')}`;
  });
  return `NVIDIA's libraries were not found: ${lacks.join('; ')} (${lookedIn(places)}). ${cureWith()}`;
}

// The libraries look one another up by name, so each one's helpers are opened by full path before it is.

export function* openNvrtc(addon: CudaAddon, path: string): Coroutine<number> {
  const builtins = new RegExp(`^libnvrtc-builtins\\.so\\.${path.split('.').at(-1)}\\.`);
  for (const sibling of siblingsOf(path, builtins)) yield* open(addon, 'support', sibling);
  return yield* open(addon, 'nvrtc', path);
}

function* openCudnn(
  addon: CudaAddon,
  places: readonly Place[],
  { cuda, cudnn, cudart }: LibrarySet,
): Coroutine<number> {
  if (!cudnn) throw new Error(`cuDNN 9 was not found (${whyNoCopy(places, 'cudnn', cuda)})`);
  try {
    yield* open(addon, 'cudart', cudart);
    for (const part of ['graph', 'ops', '(?!graph|ops)\\w+']) {
      const siblings = siblingsOf(cudnn, new RegExp(`^libcudnn_${part}\\.so\\.9$`));
      // cuDNN's front ends the process if it cannot find this part.
      if (part === 'graph' && siblings.length === 0) throw new Error('libcudnn_graph.so.9 is not beside it');
      for (const sibling of siblings) yield* open(addon, 'support', sibling);
    }
    const version = yield* open(addon, 'cudnn', cudnn);
    // Not every installer records this, so the library has the last word.
    const builtFor = Math.floor(addon.cudnnCudaVersion() / 1000);
    if (builtFor !== cuda) throw new Error(`it is for CUDA ${builtFor}, not ${cuda}`);
    return version;
  } catch (cause) {
    throw new Error(`${cudnn} cannot be used (${messageOf(cause)})`);
  }
}

export interface OpenLibraries {
  readonly paths: LibrarySet;
  readonly versions: Versions;
  /** The cause and the cure, if cuDNN was wanted and is not open. */
  readonly whyNoCudnn?: string;
}

/** The best CUDA in `places` that the driver can run, or else `NO_GPU` with the cause and the cure. */
function choose(addon: CudaAddon, driver: number, places: readonly Place[]): LibrarySet {
  const paths = chooseLibraries(places, majorsFor(driver));
  if (!paths) throw new SinterError('NO_GPU', whyNoCuda(places, driver));
  addon.preferCudart(paths.cudart);
  return paths;
}

/**
 * Opens the best CUDA in `places` that the driver can run, or throws `NO_GPU` with the cause and the cure. They open one
 * by one, as the loader would have it anyway. `onNvrtc` is called when that can be used.
 */
export function* openFrom(
  addon: CudaAddon,
  driver: number,
  places: readonly Place[],
  cudnn = true,
  onNvrtc?: (version: number) => void,
): Coroutine<OpenLibraries> {
  const paths = choose(addon, driver, places);
  let versions: Versions;
  try {
    const nvrtc = yield* openNvrtc(addon, paths.nvrtc);
    onNvrtc?.(nvrtc);
    versions = { driver, nvrtc, cublasLt: yield* open(addon, 'cublasLt', paths.cublasLt) };
  } catch (cause) {
    const problem = `a library of CUDA ${paths.cuda} cannot be used (${messageOf(cause)})`;
    throw new SinterError('NO_GPU', `${problem}. ${cureWith()}`, { cause });
  }
  if (!cudnn) return { paths, versions };
  try {
    return { paths, versions: { ...versions, cudnn: yield* openCudnn(addon, places, paths) } };
  } catch (error) {
    return { paths, versions, whyNoCudnn: `${messageOf(error)}, so convolutions will be slow. ${cureWith()}` };
  }
}

/** A process cannot close a library, so the places that it first opened them from serve all its devices. */
const settled = new WeakMap<CudaAddon, readonly Place[]>();

/** As `openFrom`, from the places that `libraryPath` leads to. */
export function* openLibraries(
  addon: CudaAddon,
  driver: number,
  libraryPath: string,
  cudnn = true,
  onNvrtc?: (version: number) => void,
): Coroutine<OpenLibraries> {
  const places = settled.get(addon) ?? searchPlaces(libraryPath);
  const libraries = yield* openFrom(addon, driver, places, cudnn, onNvrtc);
  if (!settled.has(addon)) settled.set(addon, places);
  return libraries;
}

const warned = new WeakSet<CudaAddon>();

/** The versions for a device to carry on with. If cuDNN was wanted and is not among them, it warns once. */
export function acceptLibraries(addon: CudaAddon, { versions, whyNoCudnn }: OpenLibraries): Versions {
  if (whyNoCudnn && !warned.has(addon)) {
    warned.add(addon);
    process.emitWarning(whyNoCudnn, { code: 'SINTER_NO_CUDNN' });
  }
  return versions;
}

/** The path of an NCCL for the major version `cuda`. Nothing looks for NCCL until this is called. */
export function findNccl(libraryPath: string, cuda: number, places = searchPlaces(libraryPath)): string {
  const path = bestCopy(places, 'nccl', cuda);
  if (path) return path;
  const problem = `NCCL was not found (${whyNoCopy(places, 'nccl', cuda)})`;
  throw new SinterError('UNSUPPORTED', `${problem}. ${cureWith(' --nccl')}`);
}
