import { SinterError } from '@sinter/core';
import { findRuntime, whyNoGpu } from '@sinter/runtime';
import { engine, registerBackend } from '@tensorflow/tfjs-core';
import { BACKEND_NAME, SinterBackend } from './backend.js';
import { sendAfterTidy } from './flushes.js';

/** tfjs-node's is 3, and no backend of tfjs's own has a higher one. */
const PRIORITY = 10;
export const TFJS_NODE = 'tensorflow';

const listeners: ((backend: SinterBackend) => void)[] = [];

/** Sinter's backend if tfjs has started it, whether or not it is the current one. */
export const startedBackend = (): SinterBackend | undefined =>
  engine().registry[BACKEND_NAME] as SinterBackend | undefined;

/** Sinter's backend if it is the one that tfjs runs kernels on. As any op does, this makes tfjs choose a backend. */
export function activeBackend(): SinterBackend | undefined {
  const { backend } = engine();
  return backend instanceof SinterBackend ? backend : undefined;
}

/** Calls `listener` when the backend starts, which is after a program's imports; or at once if it has started. */
export function onBackendStart(listener: (backend: SinterBackend) => void): void {
  listeners.push(listener);
  const backend = startedBackend();
  if (backend) listener(backend);
}

function start(): SinterBackend {
  const runtime = findRuntime();
  if (!runtime) {
    const error = new SinterError('NO_GPU', `the backend '${BACKEND_NAME}' needs a GPU: ${whyNoGpu()}`);
    // tfjs prints the stack of a backend that does not start.
    error.stack = error.message;
    throw error;
  }
  const backend = new SinterBackend(runtime);
  sendAfterTidy(runtime);
  for (const listener of listeners) listener(backend);
  return backend;
}

/** tfjs-node selects itself as it is imported, whatever the priorities. That one call is passed over. */
function outrankTfjsNode(): void {
  const host = engine();
  const { registerBackend: register, setBackend } = host;
  host.registerBackend = (name, factory, priority) => {
    if (name === TFJS_NODE) {
      const restore = (): void => {
        host.setBackend = setBackend;
      };
      host.setBackend = (chosen) => {
        restore();
        return host.setBackend(chosen === TFJS_NODE && findRuntime() ? BACKEND_NAME : chosen);
      };
      queueMicrotask(restore);
    }
    return register.call(host, name, factory, priority);
  };
}

/** Registers the backend ahead of the others. The GPU is not opened until tfjs needs a backend. */
export function registerSinter(): void {
  if (!registerBackend(BACKEND_NAME, start, PRIORITY)) return;
  const host = engine();
  // tfjs reads priorities when it chooses. Ranking last without a GPU spares the user its report of a failed start,
  // and a GPU that was asked for by name fails here, where tfjs does not swallow the error.
  Object.defineProperty(host.registryFactory[BACKEND_NAME], 'priority', {
    get: () => (findRuntime() ? PRIORITY : Number.MIN_SAFE_INTEGER),
  });
  outrankTfjsNode();
  if (host.backendName && findRuntime()) void host.setBackend(BACKEND_NAME);
}
