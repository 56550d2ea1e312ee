import { messageOf } from '@sinter/core';
import { Unavailable } from '../command.js';

export type Transformers = typeof import('@huggingface/transformers');

/** transformers.js, kept off the network. It is large, so a GPU host may have been sent without it. */
export async function loadTransformers(): Promise<Transformers> {
  const transformers = await import('@huggingface/transformers').catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ERR_MODULE_NOT_FOUND') throw error;
    throw new Unavailable(`transformers.js is not installed: ${messageOf(error)}`);
  });
  Object.assign(transformers.env, { allowRemoteModels: false, useFSCache: false });
  return transformers;
}
