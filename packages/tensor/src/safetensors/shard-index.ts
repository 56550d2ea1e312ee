// The JSON file that says which shard of a large model holds each tensor.

import { dirname, join } from 'node:path';
import { messageOf } from '@sinter/core';
import { pathWithin } from '@sinter/runtime';
import { isRecord } from '../tree.js';
import type { Reject } from './header.js';

/** The names of the tensors to take from each shard, by its path. */
export function parseShardIndex(bytes: Uint8Array, path: string, reject: Reject): Map<string, Set<string>> {
  let index: unknown;
  try {
    index = JSON.parse(new TextDecoder().decode(bytes));
  } catch (error) {
    reject(`it is not JSON (${messageOf(error)})`);
  }
  if (!isRecord(index) || !isRecord(index.weight_map)) reject('it has no weight_map, so it is not an index of shards');
  const shards = new Map<string, Set<string>>();
  for (const [name, file] of Object.entries(index.weight_map)) {
    if (typeof file !== 'string') reject(`it names no file for the tensor ${JSON.stringify(name)}`);
    const inside =
      pathWithin(dirname(path), file) ?? reject(`it names the shard ${JSON.stringify(file)}, outside its folder`);
    const shard = join(dirname(path), inside);
    shards.set(shard, (shards.get(shard) ?? new Set<string>()).add(name));
  }
  return shards;
}
