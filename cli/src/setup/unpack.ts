import { createWriteStream, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { openPromise } from 'yauzl';

// The rest of a wheel is headers, static libraries, and builds that Sinter never opens.
const LIBRARY = /^nvidia\/[\w/]+\/(lib)?(cudart|nvrtc(-builtins)?|cublasLt|cudnn\w*|nccl)(\.so[.\d]*|64[_\d]+\.dll)$/;
const LICENCE = /^[^/]+\.dist-info\/(licenses\/)?licen[sc]e[\w.]*$/i;

const SIZES = 'sizes.json';

/** yauzl refuses an absolute name, one with `..`, and an entry whose size is not as stated. No link is ever made. */
export async function unpack(wheel: string, folder: string, signal: AbortSignal): Promise<void> {
  const zip = await openPromise(wheel);
  const sizes: [string, number][] = [];
  for await (const entry of zip.eachEntry()) {
    if (!LIBRARY.test(entry.fileName) && !LICENCE.test(entry.fileName)) continue;
    const path = join(folder, entry.fileName);
    mkdirSync(dirname(path), { recursive: true });
    await pipeline(await zip.openReadStreamPromise(entry), createWriteStream(path, { flush: true }), { signal });
    sizes.push([entry.fileName, entry.uncompressedSize]);
  }
  writeFileSync(join(folder, SIZES), JSON.stringify(sizes));
}

/** Whether `folder` still has every file that `unpack` put there, at its full size. */
export function isUnpacked(folder: string): boolean {
  try {
    const sizes = JSON.parse(readFileSync(join(folder, SIZES), 'utf8')) as [string, number][];
    return sizes.every(([name, size]) => statSync(join(folder, name)).size === size);
  } catch {
    return false;
  }
}
