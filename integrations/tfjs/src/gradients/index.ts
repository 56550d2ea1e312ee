import { engine, type GradConfig } from '@tensorflow/tfjs-core';
import { BACKEND_NAME } from '../backend.js';
import { CHEAP } from './cheap.js';
import { CONTRACTIONS } from './contractions.js';
import { INDEXING } from './indexing.js';
import { NORMALIZATION } from './normalization.js';

type Registry = Map<string, GradConfig>;

/** tfjs-layers and @tensorflow/tfjs each register all of tfjs's gradients as they are imported, and this one last. */
const LAST_STOCK_GRADIENT = 'ZerosLike';

/**
 * Answers look-ups in tfjs's register of gradients while Sinter is the backend. The entries themselves are untouched,
 * so no later import undoes this, other backends see no change, and a gradient that the user registers wins.
 */
export function installGradients(): void {
  const { _tfGlobals: shared } = globalThis as unknown as { _tfGlobals: Map<string, Registry> };
  const registry = shared.get('gradRegistry') as Registry;
  const host = engine();
  const rules = Object.entries({ ...CHEAP, ...CONTRACTIONS, ...INDEXING, ...NORMALIZATION });
  const ours = new Map(rules.map(([kernelName, rule]) => [kernelName, { kernelName, ...rule } as GradConfig]));
  const overridden = new Set<string>();
  const [get, set] = [registry.get.bind(registry), registry.set.bind(registry)];

  registry.get = (name) => (host.backendName === BACKEND_NAME && !overridden.has(name) && ours.get(name)) || get(name);
  registry.set = (name, config) => {
    if (name === LAST_STOCK_GRADIENT) overridden.clear();
    else if (ours.has(name)) overridden.add(name);
    return set(name, config);
  };
}
