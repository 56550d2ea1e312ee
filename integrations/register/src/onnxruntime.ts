import { substituteFor, takeOver } from '@sinter/onnxruntime/takeover';
import { hookPackage } from './commonjs.js';

export const hookOnnxRuntime = (): void =>
  hookPackage('onnxruntime-node', { substitute: substituteFor, loaded: takeOver });
