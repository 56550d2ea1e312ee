import { setImmediate } from 'node:timers/promises';
import type { OrtHooks } from '@sinter/native';

/** The shim's description of a large graph, the work on it and the shim's next question each take tens of milliseconds. */
async function inOwnTurn<Result>(work: () => Result | Promise<Result>): Promise<Result> {
  await turn();
  const result = await work();
  await turn();
  return result;
}

/** One immediate may still run in this turn of the event loop, before any timer. */
const turn = (): Promise<void> => setImmediate().then(() => setImmediate());

/**
 * The hooks of a provider that is still to come. ONNX Runtime reads and optimises a model before it offers any node, so
 * it can do that while the GPU is opened.
 */
export function hooksAwaiting(coming: Promise<OrtHooks>): OrtHooks {
  let hooks: OrtHooks;
  return {
    async claim(graph) {
      hooks = await coming;
      return inOwnTurn(() => hooks.claim(graph));
    },
    compile: (graph) => inOwnTurn(() => hooks.compile(graph)),
    compute: (question) => hooks.compute(question),
    copy: (question) => hooks.copy(question),
    move: (from, to) => hooks.move(from, to),
  };
}
