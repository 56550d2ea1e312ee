import { createRequire } from 'node:module';
import { messageOf, SinterError } from '@sinter/core';
import type sharp from 'sharp';

export type Sharp = typeof sharp;

/** Loads sharp, an optional peer, and says where it lies. */
export function loadSharp(op: string): { sharp: Sharp; path: string } {
  const require = createRequire(import.meta.url);
  try {
    return { sharp: require('sharp'), path: require.resolve('sharp') };
  } catch (cause) {
    const reason = messageOf(cause).split('\n')[0];
    throw new SinterError(
      'UNSUPPORTED',
      `${op}: images need the package sharp. Run \`npm install sharp\`. (${reason})`,
      {
        cause,
      },
    );
  }
}
