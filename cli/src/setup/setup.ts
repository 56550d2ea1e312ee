import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { SinterError } from '@sinter/core';
import { type CudaMajor, majorsFor, ownFolder } from '@sinter/cuda';
import { platform, whyNoAddon } from '@sinter/native';
import { findDriver } from '../driver.js';
import { CommandError, megabytes, type Outcome, outcomeOf, table } from '../outcome.js';
import { PackageIndex } from './package-index.js';
import { isUnpacked, unpack } from './unpack.js';
import { projectOf, versionOf, type Wheel, wheelsFor } from './wheels.js';

export interface SetupOptions {
  readonly cuda?: '12' | '13';
  readonly nccl?: boolean;
  readonly indexUrl?: string;
  readonly dryRun?: boolean;
}

const LICENCE =
  "These are NVIDIA's libraries, and NVIDIA's licences govern their use, not Sinter's. " +
  "Each one's License.txt is unpacked with it.";

/** The library search passes over names that start with a dot. */
const DRAFT = '.draft-';
const DAY = 24 * 60 * 60 * 1000;

function majorFor(given: SetupOptions['cuda']): CudaMajor {
  if (given) return Number(given) as CudaMajor;
  const { cuda = 0, fault } = findDriver();
  const [major] = majorsFor(cuda);
  if (major) return major;
  throw new SinterError('NO_GPU', `${fault} To fetch the libraries all the same, add --cuda 12 or --cuda 13.`);
}

/** On a terminal one line is rewritten. A log gets a line for each quarter. */
function progressOf(wheel: Wheel): (bytes: number) => void {
  const { stderr } = process;
  let shown = -1;
  return (bytes) => {
    const percent = Math.floor((100 * bytes) / wheel.bytes);
    const step = stderr.isTTY ? percent : Math.floor(percent / 25);
    if (step === shown) return;
    shown = step;
    const line = `${projectOf(wheel)} ${versionOf(wheel)}: ${String(percent).padStart(3)}% of ${megabytes(wheel.bytes)}`;
    stderr.write(line + (stderr.isTTY && percent < 100 ? '\r' : '\n'));
  };
}

const isNccl = (wheel: Wheel): boolean => projectOf(wheel).includes('nccl');

const nameOf = (wheel: Wheel): string => `${projectOf(wheel)}-${versionOf(wheel)}`;

/** The wheel's folder appears whole or not at all, even to another process that is doing the same. */
async function install(wheel: Wheel, folder: string, index: PackageIndex, signal: AbortSignal): Promise<void> {
  const draft = mkdtempSync(join(folder, DRAFT));
  const [archive, unpacked, target] = [join(draft, 'wheel'), join(draft, 'files'), join(folder, nameOf(wheel))];
  try {
    await index.download(wheel, archive, progressOf(wheel));
    await unpack(archive, unpacked, signal);
    if (!isUnpacked(target)) rmSync(target, { recursive: true, force: true });
    renameSync(unpacked, target);
  } catch (error) {
    if (!isUnpacked(target)) throw error;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

/** Removes the versions that `wheels` replace, and drafts that a killed process left. */
function tidy(folder: string, wheels: readonly Wheel[]): void {
  for (const name of readdirSync(folder)) {
    const path = join(folder, name);
    const isReplaced = wheels.some(
      (wheel) => name.replace(/-[\d.]+$/, '') === projectOf(wheel) && name !== nameOf(wheel),
    );
    const age = Date.now() - (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0);
    if (isReplaced || (name.startsWith(DRAFT) && age > DAY)) rmSync(path, { recursive: true, force: true });
  }
}

async function installAll(wheels: readonly Wheel[], folder: string, indexUrl: string | undefined): Promise<void> {
  const stop = new AbortController();
  const index = new PackageIndex(indexUrl, process.env, stop.signal);
  const interrupt = (): void => stop.abort();
  process.once('SIGINT', interrupt).once('SIGTERM', interrupt);
  try {
    mkdirSync(folder, { recursive: true });
    for (const wheel of wheels) await install(wheel, folder, index, stop.signal);
    tidy(folder, wheels);
  } catch (cause) {
    if (stop.signal.aborted) throw new CommandError('DOWNLOAD', 'interrupted. Run it again to fetch the rest.');
    const { syscall, message } = cause as NodeJS.ErrnoException;
    if (!syscall) throw cause;
    throw new CommandError('DOWNLOAD', `${folder} cannot be written (${message}). Set XDG_DATA_HOME to move it.`);
  } finally {
    process.off('SIGINT', interrupt).off('SIGTERM', interrupt);
    await index.close();
  }
}

export async function setup(
  { cuda: given, nccl, indexUrl, dryRun }: SetupOptions,
  pins = wheelsFor(platform()),
): Promise<Outcome> {
  const unsupported = whyNoAddon();
  if (unsupported) throw new SinterError('NO_GPU', unsupported);
  const [cuda, folder] = [majorFor(given), ownFolder()];
  if (pins[cuda].length === 0) throw new CommandError('USAGE', `Sinter cannot use CUDA ${cuda} on this platform.`);
  // These would be found first, and are for Arm servers.
  if (cuda === 12 && existsSync('/etc/nv_tegra_release')) {
    throw new CommandError('USAGE', "a Jetson needs JetPack's own CUDA 12: run `sudo apt install nvidia-jetpack`.");
  }
  if (nccl && !pins[cuda].some(isNccl)) throw new CommandError('USAGE', 'NVIDIA has no NCCL for this platform.');
  const wanted = pins[cuda].filter((wheel) => nccl || !isNccl(wheel));
  const missing = wanted.filter((wheel) => !isUnpacked(join(folder, nameOf(wheel))));
  const size = megabytes(missing.reduce((sum, { bytes }) => sum + bytes, 0));
  if (missing.length > 0 && !dryRun) {
    process.stderr.write(`Fetching ${size} for CUDA ${cuda} into ${folder}\n${LICENCE}\n`);
    await installAll(missing, folder, indexUrl);
  }
  const wheels = wanted.map((wheel) => ({
    name: projectOf(wheel),
    version: versionOf(wheel),
    ...wheel,
    status: missing.includes(wheel) ? (dryRun ? 'missing' : 'fetched') : 'present',
  }));
  const rows = table(wheels.map(({ name, version, bytes, status }) => [status, name, version, megabytes(bytes)]));
  const ending = dryRun
    ? [`This would fetch ${size} into ${folder}.`, LICENCE]
    : [`CUDA ${cuda} is in ${folder}. Check it with \`npx sinter doctor\`.`];
  return outcomeOf({ ok: true, cuda, folder, licence: LICENCE, wheels }, [...rows, ...ending]);
}
