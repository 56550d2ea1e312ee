import { createRequire } from 'node:module';
import { SinterError } from '@sinter/core';
import {
  findBackendFactory,
  getKernel,
  type KernelBackend,
  type NamedTensorInfoMap,
  type TensorInfo,
} from '@tensorflow/tfjs-core';
import { outputsOf, type TensorKernel } from '../kernel.js';

export const STRINGS = 'strings are kept on the host';
const SPARSE = 'the size of a sparse result depends on the data';
const RAGGED = 'the size of a ragged result depends on the data';
const DYNAMIC = 'the size of its result depends on the data';

/** The kernels that always run on the host, and why. Any other does only when it is given strings. */
export const HOST_KERNELS: Readonly<Record<string, string>> = {
  StaticRegexReplace: STRINGS,
  StringNGrams: STRINGS,
  StringSplit: STRINGS,
  StringToHashBucketFast: STRINGS,
  SparseFillEmptyRows: SPARSE,
  SparseReshape: SPARSE,
  SparseSegmentMean: SPARSE,
  SparseSegmentSum: SPARSE,
  RaggedGather: RAGGED,
  RaggedRange: RAGGED,
  RaggedTensorToTensor: RAGGED,
  NonMaxSuppressionV3: DYNAMIC,
  NonMaxSuppressionV4: DYNAMIC,
  NonMaxSuppressionV5: DYNAMIC,
  Unique: DYNAMIC,
  Draw: 'it writes to a canvas',
};

/** An instance of tfjs's cpu backend that the engine does not know of. Whatever it holds is garbage afterwards. */
function scratchBackend(name: string): KernelBackend {
  if (!findBackendFactory('cpu')) {
    try {
      createRequire(import.meta.url)('@tensorflow/tfjs-backend-cpu');
    } catch (cause) {
      throw new SinterError('UNSUPPORTED', `${name} runs on the host: install @tensorflow/tfjs-backend-cpu`, { cause });
    }
  }
  // On its first use, the backend would advise installing tfjs-node.
  return Object.assign(findBackendFactory('cpu')() as KernelBackend, { firstUse: false });
}

type Operands = Record<string, TensorInfo | TensorInfo[] | undefined>;

/** Copies the inputs to the host, runs the cpu backend's kernel, and copies its results back. */
export const onHost =
  (name: string, reason: string): TensorKernel =>
  (tensors, attrs, backend) => {
    backend.runtime.fallback(name, reason);
    const host = scratchBackend(name);
    const down = ({ dataId, shape, dtype }: TensorInfo): TensorInfo => ({
      dataId: host.write(backend.readSync(dataId), shape, dtype),
      shape,
      dtype,
    });
    const up = ({ dataId, shape, dtype }: TensorInfo): TensorInfo => ({
      dataId: backend.write(host.readSync(dataId), shape, dtype),
      shape,
      dtype,
    });
    // The ragged kernels have lists among their inputs, and Concat's inputs are a list.
    const copy = (operand: Operands[string]) => (Array.isArray(operand) ? operand.map(down) : operand && down(operand));
    const inputs = Array.isArray(tensors)
      ? tensors.map(down)
      : Object.fromEntries(Object.entries(tensors as Operands).map(([key, operand]) => [key, copy(operand)]));
    const result = getKernel(name, 'cpu').kernelFunc({ inputs: inputs as NamedTensorInfoMap, attrs, backend: host });
    return Array.isArray(result) ? outputsOf(backend, result, up) : up(result);
  };
