// The shapes of the decoders, and the forms in which they are written.

export interface Architecture {
  readonly layers: number;
  readonly width: number;
  /** The MLP's width. */
  readonly hidden: number;
  readonly heads: number;
  readonly kvHeads: number;
  readonly headDim: number;
  readonly vocabulary: number;
  readonly ropeTheta: number;
}

const shaped = (...[layers, width, hidden, heads, kvHeads, headDim, vocabulary]: number[]): Architecture => ({
  ...{ layers, width, hidden, heads, kvHeads, headDim, vocabulary },
  ropeTheta: 5e5,
});

/** Those of SmolLM2-135M, Qwen3-0.6B, Llama-3.2-1B and Llama-3.1-8B. */
export const ARCHITECTURES = {
  tiny: shaped(2, 64, 128, 4, 2, 16, 1024),
  '135m': shaped(30, 576, 1536, 9, 3, 64, 49_152),
  '600m': shaped(28, 1024, 3072, 16, 8, 128, 151_936),
  '1b': shaped(16, 2048, 8192, 32, 8, 64, 128_256),
  '8b': shaped(32, 4096, 14_336, 32, 8, 128, 128_256),
} as const;

/** transformers.js's names for the types of a file's weights and activations. */
export const FORMS = {
  fp32: { dtype: 'float32', quantized: false, file: 'model.onnx' },
  fp16: { dtype: 'float16', quantized: false, file: 'model_fp16.onnx' },
  q4: { dtype: 'float32', quantized: true, file: 'model_q4.onnx' },
  q4f16: { dtype: 'float16', quantized: true, file: 'model_q4f16.onnx' },
} as const;

export type Form = keyof typeof FORMS;

/**
 * - `llama`: as onnxruntime-genai's builder writes it, with one projection for Q, K and V.
 * - `qwen3`: the same with three projections, norms of Q and K, and zero points.
 * - `plain`: standard operators alone, as PyTorch exports them. The cache grows by Concat.
 */
export type Design = 'llama' | 'qwen3' | 'plain';

export interface Decoder {
  readonly architecture: Architecture;
  readonly design: Design;
  readonly form: Form;
}

/** How many weights share a scale. */
export const BLOCK_SIZE = 32;

export const MAX_POSITIONS = 16_384;

/** The bytes of the cache for each key. */
export const cacheBytesPerKey = ({ architecture: { layers, kvHeads, headDim }, form }: Decoder): number =>
  2 * layers * kvHeads * headDim * (FORMS[form].dtype === 'float16' ? 2 : 4);
