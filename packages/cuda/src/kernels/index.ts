import {
  applyEpilogue,
  byteCountOf,
  contractionIn,
  type Dim,
  type Graph,
  hasFewQueries,
  parameter,
  rowsOf,
  type SymbolicType,
  type TensorType,
  type Value,
  withoutContraction,
} from '@sinter/core';
import { attentionKernels } from './attention.js';
import { reduceScoresKernel } from './attention-gradient.js';
import { customKernels } from './custom.js';
import { decodingKernels } from './decoding-attention.js';
import { fusedKernel } from './fused.js';
import { stateScanKernel } from './linear-attention.js';
import { matvecKernel, matvecsIn } from './matvec.js';
import { rowKernel } from './rows.js';
import { argsortKernels, scanKernel, scatterKernel } from './standalone.js';
import type { Kernel } from './writer.js';

export { batchCapacity, batchKernel } from './batch.js';
export { workOf } from './fused.js';
export { PRELUDE } from './prelude.js';
export { DEPENDENT_LAUNCH, type Kernel, reversed } from './writer.js';

export function copyKernel(type: TensorType | SymbolicType, from: number, to: number): Kernel {
  const source = parameter(type);
  return { ...fusedKernel({ parameters: [source], outputs: [source] }, false), operands: [from, to] };
}

/** Applies a contraction's epilogue in place, to an output that holds the bare contraction. */
export function epilogueKernel(contraction: Value, specialised: boolean): Kernel {
  const bare = parameter(contraction);
  const terms = contraction.inputs.slice(2);
  const kernel = fusedKernel(
    { parameters: [bare, ...terms], outputs: [applyEpilogue(contraction, bare)] },
    specialised,
  );
  const output = contraction.inputs.length;
  return { ...kernel, operands: [output, ...terms.map((_, i) => 2 + i), output] };
}

/** Kernels that compute any step with no library, and the bytes of scratch that they need. */
export function kernelsFor(body: Graph, specialised: boolean): { kernels: Kernel[]; scratch: Dim } {
  const [value] = body.outputs;
  const { op } = value;
  if (op.kind === 'argsort') return { kernels: argsortKernels(op, value), scratch: byteCountOf(value) };
  if (op.kind === 'attend') return hasFewQueries(value) ? decodingKernels(body) : attentionKernels(body, specialised);
  if (op.kind === 'reduceScores') return { kernels: [reduceScoresKernel(body, specialised)], scratch: 0 };
  if (op.kind === 'kernel') return { kernels: customKernels(op, value), scratch: 0 };
  if (op.kind === 'scan') return { kernels: [scanKernel(op, value)], scratch: 0 };
  if (op.kind === 'stateScan') return { kernels: [stateScanKernel(op, value)], scratch: 0 };
  if (op.kind === 'scatter') return { kernels: [copyKernel(value, 0, 3), scatterKernel(op, value)], scratch: 0 };
  if (matvecsIn(body).length > 0) return { kernels: [matvecKernel(body)], scratch: 0 };
  const rows = rowsOf(body);
  if (rows) return { kernels: [rowKernel(body, rows, specialised)], scratch: 0 };
  return { kernels: [fusedKernel(contractionIn(body) ? withoutContraction(body) : body, specialised)], scratch: 0 };
}
