import { bytesOf, encode } from '@sinter/core';
import * as sn from '@sinter/tensor';
import type { HostTensor, Weights } from '../models/model.js';

/**
 * The floats of a safetensors file, as float32. That leaves out batch norm's counters, which inference does not use.
 */
export async function readWeights(file: Uint8Array): Promise<Weights> {
  const tensors = await sn.loadSafetensors(file);
  const weights = new Map<string, HostTensor>();
  for (const [name, tensor] of Object.entries(tensors)) {
    const data = tensor.dataSync();
    if (data instanceof Float32Array) weights.set(name, { shape: tensor.shape, data });
    tensor.dispose();
  }
  return weights;
}

/**
 * A safetensors file in float16. Vectors stay in float32: they are tiny, and a variance can be too small for 16 bits.
 */
export function halvedWeights(weights: Weights): Uint8Array {
  let end = 0;
  const parts = Array.from(weights, ([name, { shape, data }]) => {
    const isVector = shape.length < 2;
    const bytes = bytesOf(isVector ? data : encode(data, 'float16'));
    end += bytes.length;
    return { name, bytes, entry: { dtype: isVector ? 'F32' : 'F16', shape, data_offsets: [end - bytes.length, end] } };
  });
  const text = Buffer.from(JSON.stringify(Object.fromEntries(parts.map(({ name, entry }) => [name, entry]))));
  const header = Buffer.alloc(Math.ceil(text.length / 8) * 8, ' ');
  text.copy(header);
  const length = bytesOf(BigUint64Array.of(BigInt(header.length)));
  return Buffer.concat([length, header, ...parts.map(({ bytes }) => bytes)]);
}
