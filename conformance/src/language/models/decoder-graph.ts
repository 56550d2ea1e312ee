// What the designs of decoder share: weights in a file beside the model, projections, and the cache's ports.

import { bytesOf, encode } from '@sinter/core';
import { TensorProto_DataType as Type } from 'onnx-buf';
import { GraphBuilder } from '../../models/graph-builder.js';
import { BLOCK_SIZE, type Decoder, FORMS, MAX_POSITIONS } from './architectures.js';
import type { Chunks, Weights } from './weights.js';

const ALIGNMENT = 4096;
const PADDING = new Uint8Array(ALIGNMENT);

export const EPSILON = 1e-5;

export class DecoderGraph extends GraphBuilder {
  /** The contents of the weights' file. */
  readonly chunks: Uint8Array[] = [];
  readonly dataFile: string;
  readonly dtype: 'float16' | 'float32';
  readonly type: Type;
  fileBytes = 0;
  /** The bytes of the matrices, all of which a token reads. */
  matrixBytes = 0;

  constructor(
    readonly decoder: Decoder,
    private readonly weights: Weights,
  ) {
    super();
    this.dataFile = `${FORMS[decoder.form].file}_data`;
    this.dtype = FORMS[decoder.form].dtype;
    this.type = this.dtype === 'float16' ? Type.FLOAT16 : Type.FLOAT;
    // transformers.js finds the open axes by these names.
    this.input('input_ids', Type.INT64, ['batch_size', 'sequence_length']);
    this.input('attention_mask', Type.INT64, ['batch_size', 'total_sequence_length']);
  }

  /** A scalar of the activations' type. */
  number(value: number): string {
    return this.constant(this.type, [], encode([value], this.dtype));
  }

  /** The size of an axis, as a scalar. */
  sizeOf(value: string, axis: number): string {
    return this.node('Gather', [this.node('Shape', [value]), this.constant(Type.INT64, [], encode([axis], 'int64'))]);
  }

  gain(name: string, size = this.decoder.architecture.width): string {
    return this.stored(this.type, [size], this.weights.gain(name, size));
  }

  embedded(): string {
    const { vocabulary, width } = this.decoder.architecture;
    const table = this.stored(this.type, [vocabulary, width], this.weights.embedding(vocabulary, width));
    return this.node('Gather', [table, 'input_ids']);
  }

  /** The cosines and the sines, [positions, half a head]. */
  rotaryTables(): string[] {
    const { headDim, ropeTheta } = this.decoder.architecture;
    const half = headDim / 2;
    const rates = Array.from({ length: half }, (_, i) => ropeTheta ** (-i / half));
    const angles = new Float64Array(MAX_POSITIONS * half).map((_, i) => Math.floor(i / half) * rates[i % half]);
    return [Math.cos, Math.sin].map((f) =>
      this.stored(this.type, [MAX_POSITIONS, half], [bytesOf(encode(angles.map(f), this.dtype))]),
    );
  }

  linear(x: string, names: readonly string[], K: number, N: number): string {
    const matrix = (type: Type, dims: number[], chunks: Chunks): string => {
      this.matrixBytes += lengthOf(chunks);
      return this.stored(type, dims, chunks);
    };
    if (!FORMS[this.decoder.form].quantized)
      return this.node('MatMul', [x, matrix(this.type, [K, N], this.weights.matrix(names, K, N))]);
    const { packed, scales, zeroPoints } = this.weights.blocks(names, K, N);
    const blocks = K / BLOCK_SIZE;
    const operands = [
      matrix(Type.UINT8, [N, blocks, BLOCK_SIZE / 2], packed),
      matrix(this.type, [N * blocks], scales),
      ...(zeroPoints ? [matrix(Type.UINT8, [N * Math.ceil(blocks / 2)], zeroPoints)] : []),
    ];
    return this.node('com.microsoft:MatMulNBits', [x, ...operands], { K, N, bits: 4, block_size: BLOCK_SIZE });
  }

  /** Q, K and V from projections of their own. */
  projections(x: string, layer: number): string[] {
    const { width, heads, kvHeads, headDim } = this.decoder.architecture;
    return qkvNames(layer).map((name, i) => this.linear(x, [name], width, (i === 0 ? heads : kvHeads) * headDim));
  }

  attentionOutput(mixed: string, layer: number): string {
    const { width, heads, headDim } = this.decoder.architecture;
    return this.linear(mixed, [`${layerName(layer)}.self_attn.o_proj`], heads * headDim, width);
  }

  mlp(x: string, layer: number): string {
    const { width, hidden } = this.decoder.architecture;
    const names = (part: string): string[] => [`${layerName(layer)}.mlp.${part}_proj`];
    const [gate, up] = ['gate', 'up'].map((part) => this.linear(x, names(part), width, hidden));
    const gated = this.node('Mul', [this.node('Mul', [gate, this.node('Sigmoid', [gate])]), up]);
    return this.linear(gated, names('down'), hidden, width);
  }

  logits(x: string): void {
    const { width, vocabulary } = this.decoder.architecture;
    const logits = this.linear(x, ['lm_head'], width, vocabulary);
    this.output('logits', logits, this.type, ['batch_size', 'sequence_length', vocabulary]);
  }

  /** The past keys and values. */
  past(layer: number): string[] {
    return PARTS.map((part) => this.input(`past_key_values.${layer}.${part}`, this.type, this.cacheAxes('past')));
  }

  present(layer: number, values: readonly string[]): string[] {
    return PARTS.map((part, i) =>
      this.output(`present.${layer}.${part}`, values[i], this.type, this.cacheAxes('total')),
    );
  }

  private cacheAxes(length: string): (string | number)[] {
    const { kvHeads, headDim } = this.decoder.architecture;
    return ['batch_size', kvHeads, `${length}_sequence_length`, headDim];
  }

  private stored(type: Type, dims: readonly number[], chunks: Chunks): string {
    const padding = PADDING.subarray(0, (ALIGNMENT - (this.fileBytes % ALIGNMENT)) % ALIGNMENT);
    const [offset, length] = [this.fileBytes + padding.length, lengthOf(chunks)];
    this.chunks.push(padding, ...chunks);
    this.fileBytes = offset + length;
    return this.external(type, dims, { location: this.dataFile, offset, length });
  }
}

const PARTS = ['key', 'value'];

const lengthOf = (chunks: Chunks): number => chunks.reduce((sum, { length }) => sum + length, 0);

export const layerName = (layer: number): string => `model.layers.${layer}`;

export const qkvNames = (layer: number): string[] =>
  ['q', 'k', 'v'].map((part) => `${layerName(layer)}.self_attn.${part}_proj`);
