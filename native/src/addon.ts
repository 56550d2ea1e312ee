import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { whyBundled } from './bundling.js';

/** The addons that this package builds. */
export type AddonName = 'sinter_cuda' | 'sinter_ort';

const BUILD = 'Run `npm run build` in a clone of Sinter, or install it again with install scripts allowed.';

/** Where an addon lies once it is built. */
export function addonPath(name: AddonName): string {
  return fileURLToPath(new URL(`../build/Release/${name}.node`, import.meta.url));
}

/** Why this platform has no addons, if it has none. */
export function whyNoAddon(): string | undefined {
  const { platform, arch } = process;
  if (platform === 'linux' && arch === 'x64') return undefined;
  return `Sinter has no addon for ${platform} on ${arch}: it uses GPUs only on Linux on x86-64.`;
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
    const cure = "It needs a C library at least as new as the build machine's, so build it on this system.";
    throw new Error(`Sinter's addon cannot be loaded (${(cause as Error).message}). ${cure}`, { cause });
  }
}
