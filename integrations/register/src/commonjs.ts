// Both hosts are CommonJS, so `import` and `require` alike end in that loader. Unlike Node's resolve hooks, a hook
// there also reaches the static imports that follow `import 'sinter/register'`, which are resolved before it runs.

import Module, { createRequire } from 'node:module';
import { sep } from 'node:path';

export interface PackageHook {
  /** Called before the package's main file would run. If it gives exports, only `loadOriginal` runs the file. */
  substitute(folder: string, loadOriginal: () => unknown): object | undefined;
  /** Called once the package's own code has run, even if that was before the hook was added. */
  loaded(folder: string): void;
}

interface Loadable extends Module {
  load(file: string): void;
}

/** The folder of a copy of the package `name`, if `file` is its main file. */
function packageOf(file: string, name: string): string | undefined {
  const ending = ['', 'node_modules', ...name.split('/')].join(sep);
  const at = file.lastIndexOf(ending + sep);
  if (at < 0) return undefined;
  const folder = file.slice(0, at) + ending;
  return createRequire(file).resolve(folder) === file ? folder : undefined;
}

/** Follows the loading of every copy of the package `name`. */
export function hookPackage(name: string, hook: PackageHook): void {
  const prototype = Module.prototype as Loadable;
  const { load } = prototype;
  prototype.load = function (file) {
    const folder = packageOf(file, name);
    if (!folder) return load.call(this, file);
    const exports = hook.substitute(folder, () => {
      const original = new Module(file);
      load.call(original, file);
      return original.exports;
    });
    if (exports) Object.assign(this, { exports, filename: file, loaded: true });
    else {
      load.call(this, file);
      hook.loaded(folder);
    }
  };
  for (const [file, module] of Object.entries(createRequire(import.meta.url).cache)) {
    const folder = module?.loaded && packageOf(file, name);
    if (folder) hook.loaded(folder);
  }
}
