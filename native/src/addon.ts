import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';

/** The addons that this package builds. */
export type AddonName = 'sinter_cuda' | 'sinter_ort';

/** Where an addon lies once it is built. */
export function addonPath(name: AddonName): string {
  return fileURLToPath(new URL(`../build/Release/${name}.node`, import.meta.url));
}

/** Loads an addon on the first call; Node keeps it for later ones. */
export function loadAddon<T>(name: AddonName): T {
  const path = addonPath(name);
  if (!existsSync(path)) {
    throw new Error(`Sinter's addon ${name} is not built (looked for ${path}). Run \`node scripts/setup.mjs\`.`);
  }
  return createRequire(import.meta.url)(path) as T;
}
