import type { OrtHooks } from '@sinter/native';

/**
 * The hooks of a provider that is still to come. ONNX Runtime reads and optimises a model before it offers any node, so
 * it can do that while the GPU is opened.
 */
export function hooksAwaiting(coming: Promise<OrtHooks>): OrtHooks {
  let hooks: OrtHooks;
  return {
    async claim(graph) {
      hooks = await coming;
      return hooks.claim(graph);
    },
    compile: (graph) => hooks.compile(graph),
    compute: (question) => hooks.compute(question),
    copy: (question) => hooks.copy(question),
    move: (from, to) => hooks.move(from, to),
  };
}
