import {
  alignUp,
  type ContractionOp,
  contractionIn,
  type FlatGraph,
  inflate,
  isContraction,
  isShallow,
  leadingNodeOf,
  type Precision,
  type Value,
} from '@sinter/core';

const PRECISION_OF: Readonly<Record<string, Precision>> = { float16: 'fp16', bfloat16: 'bf16' };
/** Tensor Cores are fed 16 bytes at a time. */
const MULTIPLES: Readonly<Record<Precision, number>> = { fp32: 1, tf32: 4, fp16: 8, bf16: 8 };

/** The precision in which a step multiplies, if it is a contraction, an LSTM or attention on floats of up to 32 bits. */
export function precisionOf(body: FlatGraph): Precision | undefined {
  const [{ nodes }, { op, inputs, dtype: result }] = [body, leadingNodeOf(body)];
  if (op.kind === 'attentionGradient') return PRECISION_OF[result];
  if (op.kind === 'attend' || op.kind === 'reduceScores') return op.precision;
  if (!isContraction(op) && op.kind !== 'lstm') return undefined;
  const { dtype } = nodes[inputs[0]];
  if (dtype !== 'float32') return PRECISION_OF[dtype];
  return op.math === 'tf32' ? 'tf32' : 'fp32';
}

/** The sizes along which a contraction's operands and result lie in memory. */
function innermostSizes(contraction: Value): Record<string, number> {
  const op = contraction.op as ContractionOp;
  const [a, b] = contraction.inputs;
  if (op.kind === 'matmul') {
    const [, rows, columns] = contraction.shape;
    const depth = a.shape[op.transposeA ? 1 : 2];
    // A contraction with a vector waits for memory, whatever computes it.
    if (rows === 1 || columns === 1) return {};
    const sizes = { ...(op.transposeA && { rows }), columns };
    return op.transposeA && !op.transposeB ? sizes : { 'terms in each sum': depth, ...sizes };
  }
  const { shape } = op.kind === 'convFilter' ? contraction : b;
  const channels = shape[shape.length - 1];
  // So does a depthwise convolution.
  if (op.groups > 1 && channels === 1) return {};
  const each = op.groups > 1 ? ' in each group' : '';
  // cuDNN has kernels for the four channels of an image.
  return { ...(channels !== 4 && { [`input channels${each}`]: channels }), [`filters${each}`]: shape[0] / op.groups };
}

/** What keeps a step from the full speed of Tensor Cores, and what to change. */
export function adviceFor(body: FlatGraph, precisions: readonly Precision[]): string | undefined {
  const precision = precisionOf(body);
  const contraction = precision && contractionIn(inflate(body));
  if (!precision || !contraction) return undefined;
  const sizes = Object.entries(innermostSizes(contraction));
  if (sizes.length === 0 || isShallow(contraction)) return undefined;
  if (!precisions.includes(precision === 'fp32' ? 'tf32' : precision)) {
    const cure = precision === 'fp32' ? "Set precision to 'fp16'" : 'Use float16';
    return `This GPU has no Tensor Cores for ${precision}. ${cure} if its accuracy and range are enough.`;
  }
  if (precision === 'fp32') return "Tensor Cores are off in fp32. Set precision to 'tf32' if its accuracy is enough.";
  const multiple = MULTIPLES[precision];
  const changes = sizes
    .filter(([, size]) => size % multiple !== 0)
    .map(([name, size]) => `${alignUp(size, multiple)} ${name} in place of ${size}`);
  if (changes.length === 0) return undefined;
  return `Tensor Cores want multiples of ${multiple} in ${precision}: use ${changes.join(', and ')}.`;
}
