import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { whyBundled } from './bundling.js';
import { PLATFORMS, platformName } from './platforms.js';

/** The addons that this package builds. */
export type AddonName = 'sinter_cuda' | 'sinter_ort';

const BUILD =
  'Run `npm run build` in a clone of Sinter, or install it again with install scripts allowed. On Windows, install a tarball.';

/** Where an addon lies: among a tarball's, or where a build on this machine puts it. */
export function addonPath(name: AddonName): string {
  const pathIn = (folder: string): string => fileURLToPath(new URL(`../${folder}/${name}.node`, import.meta.url));
  const prebuilt = pathIn(`prebuilds/${platformName()}`);
  return existsSync(prebuilt) ? prebuilt : pathIn('build/Release');
}

/** Why this platform has no addons, if it has none. */
export function whyNoAddon(): string | undefined {
  if (platformName() in PLATFORMS) return undefined;
  const { platform, arch } = process;
  return `Sinter has no addon for ${platform} on ${arch}: it uses GPUs on Linux on x86-64 and arm64, and on Windows on x86-64.`;
}

/** Loads an addon on the first call; Node keeps it for later ones. Nothing is loaded by importing this package. */
export function loadAddon<T>(name: AddonName): T {
  const unsupported = whyNoAddon() ?? whyBundled();
  if (unsupported) throw new Error(unsupported);
  const path = addonPath(name);
  if (!existsSync(path)) throw new Error(`Sinter's addon is not built (there is no ${path}). ${BUILD}`);
  try {
    return createRequire(import.meta.url)(path) as T;
  } catch (cause) {
    const cure =
      "On Linux, the tarballs' addons need glibc 2.28, and any others one as new as their build machine's. Build it on this system.";
    throw new Error(`Sinter's addon cannot be loaded (${(cause as Error).message}). ${cure}`, { cause });
  }
}
