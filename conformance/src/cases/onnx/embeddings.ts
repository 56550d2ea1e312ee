// Sentence embeddings from the trained all-MiniLM-L6-v2, against the CPU provider.

import { forTransformers } from '@sinter/onnxruntime';
import type * as ort from 'onnxruntime-node';
import {
  MINILM_TEXT_FILES,
  type MiniLmFile,
  miniLmName,
  SENTENCES,
  type Tokens,
  withModelFolder,
} from '../../assets/minilm.js';
import { loadTransformers } from '../../frontends/transformers.js';
import { relativeError } from '../../parity.js';
import { type Repeats, repeat, type Timing, timingOf } from '../../timing.js';
import type { Case, Context, Measurement } from '../case.js';
import { CPU_PROVIDER, longs, onCpuProvider, onSinter, timed, timeOf } from './sessions.js';

const FILES = { fp32: 'onnx/model.onnx', q8: 'onnx/model_quantized.onnx' } as const;

/**
 * The quantised file rounds its activations, and a last bit's difference moves some by a whole step. So it is held to a
 * cosine of 0.99, which is this distance between unit vectors. The other's tolerance, tf32's, is a cosine of 0.99998.
 */
export const QUANTISED_TOLERANCE = Math.sqrt(2 * (1 - 0.99));

const WARM: Repeats = { warm: 3, least: 5, most: 10, budget: 200 };

interface Embedded {
  /** For each sentence, a unit vector. */
  readonly vectors: readonly (readonly number[])[];
  readonly time: Timing;
}

/** On the reference device there is time for one run. */
async function embedWith(embed: () => Promise<number[][]>, { onGpu }: Context): Promise<Embedded> {
  const time = onGpu ? await repeat(() => timeOf(embed), WARM) : undefined;
  const { result, milliseconds } = await timed(embed);
  return { vectors: result, time: time ?? timingOf([milliseconds]) };
}

function compare(name: string, actual: Embedded, expected: Embedded): Measurement {
  const error = Math.max(...SENTENCES.map((_, i) => relativeError(actual.vectors[i], expected.vectors[i])));
  const notes = [`${name}: the lowest cosine to the CPU provider's embedding is ${(1 - error ** 2 / 2).toFixed(6)}.`];
  return { error, time: actual.time, host: { path: CPU_PROVIDER, milliseconds: expected.time.median }, notes };
}

export function pipelineCase(dtype: keyof typeof FILES): Case {
  const name = `embed-minilm-${dtype}-transformers-tf32`;
  const files = [...MINILM_TEXT_FILES, FILES[dtype]];
  const readerOf = (context: Context) => (file: MiniLmFile) =>
    context.workloads.assets.file('minilm', miniLmName(file));

  async function embed(
    folder: string,
    options: ort.InferenceSession.SessionOptions,
    context: Context,
  ): Promise<Embedded> {
    const { pipeline } = await loadTransformers();
    const extract = await pipeline('feature-extraction', folder, { dtype, session_options: options });
    const run = async () => (await extract(SENTENCES, { pooling: 'mean', normalize: true })).tolist() as number[][];
    return embedWith(run, context).finally(() => extract.dispose());
  }

  return {
    name,
    precision: 'tf32',
    tolerance: dtype === 'q8' ? QUANTISED_TOLERANCE : undefined,
    prepare: (context) => loadTransformers().then(() => Promise.all(files.map(readerOf(context)))),
    measure: (context) =>
      withModelFolder(files, readerOf(context), async (folder) => {
        const expected = await embed(folder, {}, context);
        return compare(name, await embed(folder, forTransformers({ strict: true }), context), expected);
      }),
  };
}

/** What the pipeline does after the model: the mean over each sentence's own tokens, as a unit vector. */
function pooled({ data, dims: [, length, width] }: ort.Tensor, mask: Tokens[string]): number[][] {
  const states = data as Float32Array;
  return mask.map((flags, row) => {
    const sums = Array.from({ length: width }, (_, i) =>
      flags.reduce((sum, flag, token) => sum + flag * states[(row * length + token) * width + i], 0),
    );
    const norm = Math.hypot(...sums);
    return sums.map((sum) => sum / norm);
  });
}

const tokenFiles = ({ workloads }: Context): Promise<Uint8Array[]> =>
  Promise.all([FILES.q8, 'tokens.json' as const].map((file) => workloads.assets.file('minilm-q8', miniLmName(file))));

/** The quantised file from tokens made beforehand, for a host that has neither a network nor transformers.js. */
export const FROM_TOKENS: Case = {
  name: 'embed-minilm-q8-onnxruntime-tf32',
  precision: 'tf32',
  tolerance: QUANTISED_TOLERANCE,
  needsGpu: true,
  prepare: tokenFiles,
  async measure(context) {
    const [model, text] = await tokenFiles(context);
    const tokens: Tokens = JSON.parse(new TextDecoder().decode(text));
    const entries = Object.entries(tokens).map(([input, rows]) => [
      input,
      longs(rows.flat(), [rows.length, rows[0].length]),
    ]);
    const feeds = Object.fromEntries(entries);
    const embed = (session: ort.InferenceSession): Promise<Embedded> =>
      embedWith(async () => pooled((await session.run(feeds)).last_hidden_state, tokens.attention_mask), context);
    const expected = await onCpuProvider(model, embed);
    return compare(FROM_TOKENS.name, await onSinter(model, embed), expected);
  },
};
