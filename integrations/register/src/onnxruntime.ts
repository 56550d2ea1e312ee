import { hookPackage, loadOwn } from './commonjs.js';

const takeover = () => loadOwn<typeof import('@sinter/onnxruntime/takeover')>('@sinter/onnxruntime/takeover');

export function hookOnnxRuntime(): void {
  hookPackage('onnxruntime-node', {
    substitute: (folder) => takeover().substituteFor(folder),
    loaded: (folder) => takeover().takeOver(folder),
  });
}
