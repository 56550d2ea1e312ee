import Module, { createRequire } from 'node:module';
import { join } from 'node:path';
import { manifestOf } from '@sinter/runtime/packages';
import { hookPackage } from './commonjs.js';
import { resolve, TFJS_NODE } from './resolve-hook.js';
import { hasDevice, standsIn, warnOfTfjsNode } from './tfjs-choice.js';

const REPLACEMENT = './tfjs-replacement.js';

/** What Node's types lack: the resolver of `require`, and the hooks of 22.15. */
const loader = Module as unknown as {
  _resolveFilename(request: string, parent?: { filename: string | null } | null, ...rest: unknown[]): string;
  registerHooks?(hooks: { resolve: typeof resolve }): void;
};

function hookInstalled(name: string): void {
  let isHooked = false;
  hookPackage(name, {
    substitute(folder, loadOriginal) {
      if (!standsIn(join(folder, 'package.json'))) return undefined;
      // It imports tfjs, which not every project has.
      const { withSavedModels }: typeof import('./saved-models.js') = createRequire(import.meta.url)(
        './saved-models.js',
      );
      return withSavedModels(loadOriginal);
    },
    // Sinter outranks a tfjs-node that came first, but the program holds that one's utilities, which need its backend.
    loaded() {
      if (!isHooked && hasDevice()) warnOfTfjsNode('it was loaded before sinter/register.');
    },
  });
  isHooked = true;
}

function hookAbsent(): void {
  const { _resolveFilename: stock } = loader;
  loader._resolveFilename = function (request, parent, ...rest) {
    const origin = TFJS_NODE.includes(request) && (parent?.filename ?? join(process.cwd(), 'package.json'));
    if (origin && !manifestOf(request, origin) && standsIn(origin))
      return createRequire(import.meta.url).resolve(REPLACEMENT);
    return stock.call(this, request, parent, ...rest);
  };
  // A hook for `import` slows every import down, so a project without tfjs gets none.
  if (!manifestOf('@tensorflow/tfjs', import.meta.url)) return;
  if (loader.registerHooks) loader.registerHooks({ resolve });
  else Module.register('./resolve-hook.js', import.meta.url);
}

/** Makes tfjs-node and tfjs-node-gpu mean sinter/tfjs/node, whether or not they are installed. */
export function hookTfjsNode(): void {
  for (const name of TFJS_NODE) hookInstalled(name);
  hookAbsent();
}
