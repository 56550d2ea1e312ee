import { accessSync, constants, existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { complete, messageOf } from '@sinter/core';
import {
  bestCopy,
  buildOf,
  cudaVersionText,
  describeCard,
  examine,
  libraryFaults,
  libraryVersionText,
  openFrom,
  placeOf,
  searchPlaces,
} from '@sinter/cuda';
import { type CudaAddon, cudaAddon, type GpuInfo, platform } from '@sinter/native';
import { configure, findRuntime, type Runtime, type SettingChanges, type Settings } from '@sinter/runtime';
import { checkConvolution } from './convolution.js';
import { type Driver, findDriver } from './driver.js';
import { HOSTS, versionOfHost } from './models/hosts.js';
import { type Outcome, outcomeOf, table } from './outcome.js';

interface Check {
  readonly name: string;
  /** A `fault` keeps Sinter off the GPU. `absent` is for what is optional. */
  readonly status: 'ok' | 'warning' | 'fault' | 'absent';
  readonly version?: string;
  readonly path?: string;
  readonly source?: string;
  /** What was found; or the cause, and the cure. */
  readonly detail?: string;
}

const isFault = ({ status }: Check): boolean => status === 'fault';

/** What `work` throws becomes a fault called `name`. */
function attempt(name: string, work: () => Check[]): Check[] {
  try {
    return work();
  } catch (error) {
    return [{ name, status: 'fault', detail: messageOf(error) }];
  }
}

function checkDriver({ cuda, release, fault }: Driver): Check {
  const detail = fault ?? `runs up to CUDA ${cudaVersionText(cuda as number)}`;
  return { name: 'driver', status: fault ? 'fault' : 'ok', version: release, detail };
}

const warningsFor = (name: string, details: readonly string[]): Check[] =>
  details.map((detail) => ({ name, status: 'warning', detail }));

function checkGpu(gpu: GpuInfo, index: number, { emulate }: Settings): Check[] {
  const [name, { summary, notes }] = [`GPU ${index}`, describeCard(gpu, emulate)];
  return [{ name, status: 'ok', detail: summary }, ...warningsFor(name, notes)];
}

/** The libraries open without a driver, so an image can be checked as it is built. */
function checkLibraries(
  addon: CudaAddon,
  { cuda = 1000 * platform().majors[0] }: Driver,
  gpus: readonly GpuInfo[],
  chosen: Settings,
): Check[] {
  const places = searchPlaces(chosen.libraryPath);
  const { paths, versions, passedOver, whyNoCudnn } = complete(openFrom(addon, cuda, places, chosen.cudnn));
  const faults = libraryFaults(gpus, versions, addon.compilerArchitectures());
  const found = (name: string, path: string, version?: string, amiss: readonly string[] = []): Check => ({
    name,
    status: amiss.length > 0 ? 'warning' : 'ok',
    version,
    path,
    source: placeOf(places, path).source,
    detail: amiss.join(' ') || undefined,
  });
  const checkCudnn = (version = 0): Check => {
    if (!chosen.cudnn) return { name: 'cuDNN', status: 'absent', detail: 'turned off by SINTER_CUDNN' };
    if (whyNoCudnn) return { name: 'cuDNN', status: 'warning', detail: whyNoCudnn };
    return found('cuDNN', paths.cudnn as string, libraryVersionText(version), faults.cudnn);
  };
  const nccl = bestCopy(places, 'nccl', paths.cuda);
  const ncclVersion = nccl && buildOf(nccl).version;
  return [
    found('CUDA runtime', paths.cudart, String(paths.cuda)),
    found('NVRTC', paths.nvrtc, cudaVersionText(versions.nvrtc), faults.nvrtc),
    found('cuBLASLt', paths.cublasLt, libraryVersionText(versions.cublasLt), faults.cublasLt),
    checkCudnn(versions.cudnn),
    ...warningsFor(
      'libraries',
      passedOver.map((fault) => `${fault} Remove it, or install it again.`),
    ),
    nccl
      ? found('NCCL', nccl, ncclVersion ? libraryVersionText(ncclVersion) : undefined)
      : { name: 'NCCL', status: 'absent', detail: 'for training on several GPUs: `npx sinter setup --nccl`' },
  ];
}

function checkCache(cacheDir: string): Check {
  const path = resolve(cacheDir);
  let nearest = path;
  while (!existsSync(nearest) && nearest !== dirname(nearest)) nearest = dirname(nearest);
  try {
    accessSync(`${nearest}/`, constants.W_OK);
    return { name: 'cache', status: 'ok', path };
  } catch (error) {
    const detail = `It cannot be written (${messageOf(error)}), so each process compiles afresh. Set SINTER_CACHE_DIR.`;
    return { name: 'cache', status: 'warning', path, detail };
  }
}

function checkHost(name: string): Check {
  const version = versionOfHost(name);
  return version ? { name, status: 'ok', version } : { name, status: 'absent', detail: 'not in this project' };
}

function checkMachine(chosen: Settings): Check[] {
  const addon = cudaAddon();
  const driver = findDriver();
  const gpus: GpuInfo[] = [];
  const checkGpus = (): Check[] => {
    for (let index = 0; index < addon.countGpus(); index++) gpus.push(addon.describeGpu(index));
    return gpus.flatMap((gpu, index) => checkGpu(gpu, index, chosen));
  };
  return [
    checkDriver(driver),
    ...(driver.fault ? [] : attempt('GPU', checkGpus)),
    ...attempt('libraries', () => checkLibraries(addon, driver, gpus, chosen)),
  ];
}

function selfCheck(chosen: Settings): Check[] {
  const { passed, warnings } = complete(examine((findRuntime(chosen) as Runtime).device));
  return [{ name: 'self-check', status: 'ok', detail: passed.join(', ') }, ...warningsFor('self-check', warnings)];
}

async function checkDevice(chosen: Settings): Promise<Check[]> {
  const device = chosen.device === 'auto' ? 'cuda' : chosen.device;
  const checks = device.startsWith('cpu') ? [] : attempt('self-check', () => selfCheck({ ...chosen, device }));
  return checks.some(isFault) ? checks : [...checks, ...(await checkWholeRun(device))];
}

async function checkWholeRun(device: Settings['device']): Promise<Check[]> {
  const name = 'convolution';
  try {
    const check: Check = { name, status: 'ok', detail: await checkConvolution(device) };
    const detail = `'${device}' is the slow reference device. Unset SINTER_DEVICE to use a GPU.`;
    return device.startsWith('cpu') ? [check, { name: 'device', status: 'warning', detail }] : [check];
  } catch (error) {
    return [{ name, status: 'fault', detail: messageOf(error) }];
  }
}

function rowsOf({ name, status, version = '', path, source, detail }: Check): string[][] {
  const [first = '', second] = [source ? `${path} (${source})` : path, detail].filter((text) => text !== undefined);
  return [[status, name, version, first], ...(second ? [['', '', '', second]] : [])];
}

export async function doctor(version: string, { device }: Pick<SettingChanges, 'device'>): Promise<Outcome> {
  const chosen = configure({ device });
  const system = `Node.js ${process.versions.node}, ${process.platform} on ${process.arch}`;
  const machine = attempt('addon', () => checkMachine(chosen));
  const checks: Check[] = [
    { name: 'Sinter', status: 'ok', version, detail: system },
    ...machine,
    ...(machine.some(isFault) ? [] : await checkDevice(chosen)),
    checkCache(chosen.cacheDir),
    ...Object.values(HOSTS).map(({ host }) => checkHost(host)),
  ];
  const ok = !checks.some(isFault);
  const verdict = ok ? 'Sinter can use the GPU.' : 'Sinter cannot use a GPU until each fault is cured.';
  return outcomeOf({ ok, checks }, [...table(checks.flatMap(rowsOf)), '', verdict]);
}
