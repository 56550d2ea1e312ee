import { dirname } from 'node:path';
import { type Coroutine, messageOf, SinterError } from '@sinter/core';
import { type CudaAddon, type LibraryKind, platform } from '@sinter/native';
import { resultOf } from '../jobs.js';
import { warnOnce } from '../warnings.js';
import { buildOf, textOf } from './library-builds.js';
import {
  bestCopy,
  builtinsOf,
  chooseLibraries,
  copiesOf,
  findFile,
  type LibrarySet,
  majorsFor,
  nvrtcVersionOf,
  type Place,
  partsOf,
  rankedCopies,
  searchPlaces,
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

/** Such as 580.65.06, where the system says. */
export const driverRelease = (): string | undefined => textOf('/sys/module/nvidia/version').trim() || undefined;

const isAbsent = (complaint: string): boolean => complaint.startsWith(`${platform().driver}: cannot open`);

function tooOld(sign: string): string {
  const cuda = Math.min(...platform().majors);
  return `the NVIDIA driver is too old for CUDA ${cuda} (${sign}). Update it to release ${cuda === 12 ? 525 : 580} or later.`;
}

function driverFault(complaint: string): string {
  const visible = process.env.CUDA_VISIBLE_DEVICES;
  if (isAbsent(complaint)) {
    return `NVIDIA's driver was not found (no ${platform().driver}). Install it, or start the container with \`--gpus all\`.`;
  }
  if (/too old/.test(complaint)) return tooOld(complaint);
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
export function* loadDriver(addon: CudaAddon, path = platform().driver): Coroutine<number> {
  const { driver, driverFolders } = platform();
  let version: number;
  try {
    version = yield* open(addon, 'driver', path);
  } catch (cause) {
    const elsewhere = path === driver && isAbsent(messageOf(cause)) && findFile(driverFolders, driver);
    if (elsewhere) return yield* loadDriver(addon, elsewhere);
    throw new SinterError('NO_GPU', driverFault(messageOf(cause)), { cause });
  }
  if (majorsFor(version).length > 0) return version;
  throw new SinterError('NO_GPU', tooOld(`it runs up to ${cudaVersionText(version)}`));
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
  const folders = places.flatMap(({ folders }) =>
    folders.map((folder) => folder.replace(/[\\/]nvidia[\\/]\w+[\\/](lib|bin.*)$/, '')),
  );
  return `looked in: ${[...new Set(folders)].join(', ')}`;
}

function whyNoCopy(places: readonly Place[], library: 'cudnn' | 'nccl', cuda: number): string {
  const [other] = copiesOf(places, library);
  return other ? `${other} is for CUDA ${buildOf(other).cuda}, not ${cuda}` : lookedIn(places);
}

function whyNoCuda(places: readonly Place[], driver: number): string {
  const newer = chooseLibraries(places, platform().majors);
  if (newer) {
    const problem = `the NVIDIA driver is too old for the CUDA ${newer.cuda} that was found (${newer.cublasLt})`;
    return `${problem}: it runs up to ${cudaVersionText(driver)}. Update it, or run \`npx sinter setup\` for CUDA 12.`;
  }
  const folders = places.flatMap((place) => place.folders);
  const lacks = majorsFor(driver).map((cuda) => {
    const files = (['cudart', 'nvrtc', 'cublasLt'] as const).map((name) => platform().fileOf(name, cuda));
    return `CUDA ${cuda} lacks ${files.filter((file) => !findFile(folders, file)).join(', ')}`;
  });
  return `NVIDIA's libraries were not found: ${lacks.join('; ')} (${lookedIn(places)}). ${cureWith()}`;
}

// The libraries look one another up by name, so each one's helpers are opened by full path before it is.

export function* openNvrtc(addon: CudaAddon, path: string, cuda: number): Coroutine<number> {
  for (const builtins of builtinsOf(path, cuda)) yield* open(addon, 'support', builtins.path);
  return yield* open(addon, 'nvrtc', path);
}

/** A library has failed, and other copies would find parts of it by name. */
class HalfOpen extends Error {}

function* openCudnn(addon: CudaAddon, path: string, { cuda, cudart }: LibrarySet): Coroutine<number> {
  const graph = platform().fileOf('cudnn_graph', cuda);
  // cuDNN's front ends the process if it cannot find this part.
  if (!findFile([dirname(path)], graph)) throw new Error(`${graph} is not beside it`);
  const [first, ...others] = partsOf(path);
  yield* open(addon, 'cudart', cudart);
  yield* open(addon, 'support', first);
  try {
    for (const part of others) yield* open(addon, 'support', part);
    const version = yield* open(addon, 'cudnn', path);
    // Not every installer records this, so the library has the last word.
    const builtFor = Math.floor(addon.cudnnCudaVersion() / 1000);
    if (builtFor !== cuda) throw new Error(`it is for CUDA ${builtFor}, not ${cuda}`);
    return version;
  } catch (cause) {
    throw new HalfOpen(messageOf(cause), { cause });
  }
}

/** Opens the first of the copies that will open, and notes in `passedOver` why those before it did not. */
function* openFirst(
  copies: readonly string[],
  openCopy: (path: string) => Coroutine<number>,
  passedOver: string[],
): Coroutine<[path: string, version: number]> {
  const faults: string[] = [];
  for (const path of new Set(copies)) {
    try {
      const version = yield* openCopy(path);
      passedOver.push(...faults.map((fault) => `${fault}, so ${path} is used.`));
      return [path, version];
    } catch (error) {
      faults.push(`${path} cannot be used (${messageOf(error)})`);
      if (error instanceof HalfOpen) break;
    }
  }
  throw new Error(faults.join('; '));
}

export interface OpenLibraries {
  readonly paths: LibrarySet;
  readonly versions: Versions;
  /** A sentence for each copy that gave way to another. */
  readonly passedOver: readonly string[];
  /** The cause and the cure, if cuDNN was wanted and is not open. */
  readonly whyNoCudnn?: string;
}

/** 0 if the driver does not start, which whoever opens a GPU reports. */
function* newestArchitecture(addon: CudaAddon): Coroutine<number> {
  try {
    yield* startDriver(addon);
    return Math.max(0, ...Array.from({ length: addon.countGpus() }, (_, i) => addon.describeGpu(i).architecture));
  } catch {
    return 0;
  }
}

/** Libraries that have been chosen, and the places that hold any other copies. */
interface Installation {
  readonly places: readonly Place[];
  readonly chosen: LibrarySet;
}

/** The best CUDA in `places` for the driver and the GPUs, or else `NO_GPU` with the cause and the cure. */
function* choose(addon: CudaAddon, driver: number, places: readonly Place[]): Coroutine<Installation> {
  const majors = majorsFor(driver);
  let chosen = chooseLibraries(places, majors);
  if (!chosen) throw new SinterError('NO_GPU', whyNoCuda(places, driver));
  // Asking for the cards means waiting for the driver to start, so it is done only if the answer can matter.
  const version = nvrtcVersionOf(chosen.nvrtc, chosen.cuda);
  if (majors.some((cuda) => copiesOf(places, 'nvrtc', cuda).some((path) => nvrtcVersionOf(path, cuda) > version))) {
    chosen = chooseLibraries(places, majors, yield* newestArchitecture(addon)) as LibrarySet;
  }
  addon.preferCudart(chosen.cudart);
  return { places, chosen };
}

/** They open one by one, as the loader would have it anyway. `onNvrtc` is called when that can be used. */
function* openChosen(
  addon: CudaAddon,
  driver: number,
  { places, chosen }: Installation,
  cudnn: boolean,
  onNvrtc?: (version: number) => void,
): Coroutine<OpenLibraries> {
  const { cuda } = chosen;
  const passedOver: string[] = [];
  const copies = (library: 'nvrtc' | 'cublasLt'): string[] => [chosen[library], ...copiesOf(places, library, cuda)];
  let opened: OpenLibraries;
  try {
    const nvrtc = yield* openFirst(copies('nvrtc'), (path) => openNvrtc(addon, path, cuda), passedOver);
    onNvrtc?.(nvrtc[1]);
    const cublasLt = yield* openFirst(copies('cublasLt'), (path) => open(addon, 'cublasLt', path), passedOver);
    const paths = { ...chosen, nvrtc: nvrtc[0], cublasLt: cublasLt[0] };
    opened = { paths, versions: { driver, nvrtc: nvrtc[1], cublasLt: cublasLt[1] }, passedOver };
  } catch (cause) {
    throw new SinterError('NO_GPU', `${messageOf(cause)}. ${cureWith()}`, { cause });
  }
  if (!cudnn) return opened;
  try {
    if (!chosen.cudnn) throw new Error(`cuDNN 9 was not found (${whyNoCopy(places, 'cudnn', cuda)})`);
    const ranked = rankedCopies(places, 'cudnn', cuda);
    const [path, version] = yield* openFirst(ranked, (copy) => openCudnn(addon, copy, chosen), passedOver);
    return { paths: { ...opened.paths, cudnn: path }, versions: { ...opened.versions, cudnn: version }, passedOver };
  } catch (error) {
    return { ...opened, whyNoCudnn: `${messageOf(error)}, so convolutions will be slow. ${cureWith()}` };
  }
}

/** Opens the best CUDA in `places`, or throws `NO_GPU` with the cause and the cure. */
export function* openFrom(
  addon: CudaAddon,
  driver: number,
  places: readonly Place[],
  cudnn = true,
): Coroutine<OpenLibraries> {
  return yield* openChosen(addon, driver, yield* choose(addon, driver, places), cudnn);
}

/** A process cannot close a library, so what it first chose serves all its devices, unless that could not be opened. */
const settled = new WeakMap<CudaAddon, Installation>();

/** Chooses from the places that `libraryPath` leads to, unless the process has chosen already. */
export function* settleLibraries(addon: CudaAddon, driver: number, libraryPath: string): Coroutine<Installation> {
  const installation = settled.get(addon) ?? (yield* choose(addon, driver, searchPlaces(libraryPath)));
  settled.set(addon, installation);
  return installation;
}

/** As `openFrom`, for what `settleLibraries` gives. */
export function* openLibraries(
  addon: CudaAddon,
  driver: number,
  libraryPath: string,
  cudnn = true,
  onNvrtc?: (version: number) => void,
): Coroutine<OpenLibraries> {
  try {
    return yield* openChosen(addon, driver, yield* settleLibraries(addon, driver, libraryPath), cudnn, onNvrtc);
  } catch (error) {
    settled.delete(addon);
    throw error;
  }
}

/** The versions for a device to carry on with. It warns once of a missing cuDNN, and of copies that gave way. */
export function acceptLibraries(addon: CudaAddon, { versions, passedOver, whyNoCudnn }: OpenLibraries): Versions {
  if (whyNoCudnn) warnOnce({ addon }, 'SINTER_NO_CUDNN', whyNoCudnn);
  if (passedOver.length > 0) warnOnce({ addon }, 'SINTER_LIBRARY_FAILED', passedOver.join(' '));
  return versions;
}

/** The path of an NCCL for the major version `cuda`. Nothing looks for NCCL until this is called. */
export function findNccl(libraryPath: string, cuda: number, places = searchPlaces(libraryPath)): string {
  const path = bestCopy(places, 'nccl', cuda);
  if (path) return path;
  const problem = `NCCL was not found (${whyNoCopy(places, 'nccl', cuda)})`;
  throw new SinterError('UNSUPPORTED', `${problem}. ${cureWith(' --nccl')}`);
}
