import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { invalid, printable } from '@sinter/core';
import { pathWithin } from '@sinter/runtime';
import type { io } from '@tensorflow/tfjs';
import { LOADING } from './model-json.js';

interface Shard {
  readonly path: string;
  readonly bytes: number;
}

const BYTES_PER_VALUE = new Map(
  Object.entries({ float32: 4, int32: 4, bool: 1, complex64: 8, float16: 2, uint16: 2, uint8: 1 }),
);

const totalBytes = (shards: readonly Shard[]): number => shards.reduce((sum, shard) => sum + shard.bytes, 0);

async function findShard(name: string, modelJson: string): Promise<Shard> {
  const folder = dirname(modelJson);
  const inside = pathWithin(folder, name);
  if (inside === undefined) {
    invalid(
      LOADING,
      `${modelJson} names the weight file '${name}', which is outside its folder. ` +
        'Move or link the file into the folder, and change the name in weightsManifest.',
    );
  }
  const path = join(folder, inside);
  // macOS stores accents decomposed, and archives made there keep them so.
  for (const spelling of new Set([inside, inside.normalize('NFC'), inside.normalize('NFD')])) {
    const found = await stat(join(folder, spelling)).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'ENOENT' && error.code !== 'ENOTDIR') throw error;
    });
    if (found?.isFile()) return { path: join(folder, spelling), bytes: found.size };
    if (found) invalid(LOADING, `${path}, which ${modelJson} names as a weight file, is not a file`);
  }
  return invalid(LOADING, `the weight file ${path}, which ${modelJson} names, does not exist`);
}

async function readShard(shard: Shard, into: ArrayBuffer, offset: number): Promise<void> {
  let read = 0;
  for await (const chunk of createReadStream(shard.path, { highWaterMark: 1 << 22 }) as AsyncIterable<Buffer>) {
    if (read + chunk.length <= shard.bytes) new Uint8Array(into, offset + read, chunk.length).set(chunk);
    read += chunk.length;
  }
  if (read !== shard.bytes) invalid(LOADING, `the weight file ${shard.path} changed while it was being read`);
}

/** How many bytes the weights take. Each string carries its own length, so for those the data decides. */
function bytesNeeded(weights: readonly io.WeightsManifestEntry[], data: DataView, modelJson: string): number {
  let needed = 0;
  for (const { name, shape, dtype, quantization } of weights) {
    let count = shape.reduce((product, size) => product * size, 1);
    if (dtype === 'string') {
      for (; count > 0 && needed + 4 <= data.byteLength; count--) needed += 4 + data.getUint32(needed, true);
      needed += 4 * count;
      continue;
    }
    const stored = quantization?.dtype ?? dtype;
    const width = BYTES_PER_VALUE.get(stored);
    if (!width) invalid(LOADING, `the weight '${name}' in ${modelJson} has the unknown dtype '${stored}'`);
    needed += count * width;
  }
  return needed;
}

/** The manifest gives no size for a shard, but the converter cuts all except the last to one size. */
function likelyShort(shards: readonly Shard[]): readonly Shard[] {
  const full = shards.reduce((largest, shard) => Math.max(largest, shard.bytes), 0);
  const uneven = shards.slice(0, -1).filter((shard) => shard.bytes < full);
  return uneven.length > 0 ? uneven : shards.slice(-1);
}

const listed = (shards: readonly Shard[]): string =>
  shards.map((shard) => `${shard.path} (${shard.bytes} bytes)`).join(', ') || 'an empty list of files';

function checkSize(shards: readonly Shard[], needed: number, isLastGroup: boolean, modelJson: string): void {
  const found = totalBytes(shards);
  if (found === needed) return;
  const sizes = `${modelJson} describes ${needed} bytes of weights, and their files hold ${found}`;
  if (found < needed) {
    invalid(
      LOADING,
      `${listed(likelyShort(shards))} is too short: ${sizes}. Was a copy cut off, or is it a Git LFS pointer?`,
    );
  }
  const problem = `${listed(shards)} is too long: ${sizes}. Do they come from different saves?`;
  // Spare bytes shift every later group. At the very end, tfjs has always ignored them.
  if (!isLastGroup) invalid(LOADING, problem);
  process.emitWarning(printable(problem), { code: 'SINTER_SPARE_WEIGHTS' });
}

/** Reads all the weight files of a manifest into one buffer, and checks them against it. */
export async function readWeights(
  manifest: io.WeightsManifestConfig,
  modelJson: string,
): Promise<[io.WeightsManifestEntry[], ArrayBuffer]> {
  const groups: Shard[][] = [];
  for (const { paths } of manifest) {
    const shards: Shard[] = [];
    for (const name of paths) shards.push(await findShard(name, modelJson));
    groups.push(shards);
  }

  const data = new ArrayBuffer(totalBytes(groups.flat()));
  let offset = 0;
  for (const [index, shards] of groups.entries()) {
    const groupData = new DataView(data, offset, totalBytes(shards));
    for (const shard of shards) {
      await readShard(shard, data, offset);
      offset += shard.bytes;
    }
    const needed = bytesNeeded(manifest[index].weights, groupData, modelJson);
    checkSize(shards, needed, index === groups.length - 1, modelJson);
  }
  return [manifest.flatMap((group) => group.weights), data];
}
