// A client of Python's simple repository API, set up from the variables that pip reads.

import { createHash } from 'node:crypto';
import { createWriteStream, readFileSync } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { messageOf } from '@sinter/core';
import { EnvHttpProxyAgent, fetch, type Response } from 'undici';
import { CommandError } from '../outcome.js';
import { projectOf, type Wheel } from './wheels.js';

const STANDARD_INDEX = 'https://pypi.org/simple';
const JSON_PAGE = 'application/vnd.pypi.simple.v1+json';
const ATTEMPTS = 3;
const CURE = 'Check the network and HTTPS_PROXY, or name another index with --index-url.';

/** A failure that another attempt would only repeat. */
class Refusal extends Error {}

function parseIndex(text: string): URL {
  const url = URL.parse(text.trim().replace(/\/*$/, '/'));
  if (url && /^https?:$/.test(url.protocol)) return url;
  throw new CommandError('USAGE', 'a package index must be an http or https URL; see --index-url and PIP_INDEX_URL');
}

/** Without the password, or a token in the query. */
const shown = (url: URL): string => url.origin + url.pathname;

/** `fetch` says only that it failed, and leaves the reason to the cause. */
function reasonOf(error: unknown): string {
  const { cause } = error as { cause?: NodeJS.ErrnoException };
  return cause?.message || cause?.code || messageOf(error);
}

async function linksIn(page: Response): Promise<string[]> {
  if (page.headers.get('content-type')?.startsWith(JSON_PAGE)) {
    return ((await page.json()) as { files: { url: string }[] }).files.map(({ url }) => url);
  }
  const links = (await page.text()).matchAll(/href\s*=\s*["']?([^"'\s>]+)/gi);
  return [...links].map(([, link]) => link.replaceAll('&amp;', '&'));
}

export class PackageIndex {
  private readonly indexes: readonly URL[];
  private readonly dispatcher: EnvHttpProxyAgent;

  constructor(
    given: string | undefined,
    variables: NodeJS.ProcessEnv,
    private readonly signal: AbortSignal,
  ) {
    const { PIP_INDEX_URL, PIP_EXTRA_INDEX_URL = '', PIP_CERT, PIP_PROXY } = variables;
    const first = given ?? (PIP_INDEX_URL?.trim() || STANDARD_INDEX);
    this.indexes = [first, ...(PIP_EXTRA_INDEX_URL.match(/\S+/g) ?? [])].map(parseIndex);
    const tls = PIP_CERT ? { ca: readFileSync(PIP_CERT) } : undefined;
    const proxy = PIP_PROXY || undefined;
    this.dispatcher = new EnvHttpProxyAgent({ httpProxy: proxy, httpsProxy: proxy, connect: tls, requestTls: tls });
  }

  /** Writes `wheel` to `path`, from the first index that has the right bytes. */
  async download(wheel: Wheel, path: string, onProgress: (bytes: number) => void): Promise<void> {
    const reasons = new Map<string, string>();
    for (const index of this.indexes) {
      for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
        try {
          return await this.save(await this.get(await this.locate(wheel, index), index), wheel, path, onProgress);
        } catch (error) {
          this.signal.throwIfAborted();
          if ((error as NodeJS.ErrnoException).syscall) throw error;
          reasons.set(shown(index), reasonOf(error));
          if (error instanceof Refusal) break;
        }
      }
    }
    const tried = [...reasons].map(([index, reason]) => `${index} (${reason})`).join(' or ');
    throw new CommandError('DOWNLOAD', `${wheel.file} could not be fetched from ${tried}. ${CURE}`);
  }

  close(): Promise<void> {
    return this.dispatcher.destroy();
  }

  private async locate(wheel: Wheel, index: URL): Promise<URL> {
    const page = await this.get(new URL(`${projectOf(wheel)}/`, index), index, `${JSON_PAGE}, text/html;q=0.1`);
    const urls = (await linksIn(page)).map((link) => URL.parse(link, page.url));
    const url = urls.find((each) => each?.pathname.endsWith(`/${wheel.file}`));
    if (!url) throw new Refusal('it does not list that file');
    return url;
  }

  /** An index's password goes to that index's origin alone. */
  private async get(url: URL, index: URL, accept = '*/*'): Promise<Response> {
    const headers: Record<string, string> = { accept };
    if (index.username && url.origin === index.origin) {
      const credentials = Buffer.from(decodeURIComponent(`${index.username}:${index.password}`));
      headers.authorization = `Basic ${credentials.toString('base64')}`;
    }
    const response = await fetch(shown(url) + url.search, {
      headers,
      dispatcher: this.dispatcher,
      signal: this.signal,
    });
    if (response.ok) return response;
    await response.body?.cancel();
    throw new (response.status < 500 ? Refusal : Error)(`status ${response.status} for ${shown(url)}`);
  }

  private async save(
    { body }: Response,
    wheel: Wheel,
    path: string,
    onProgress: (bytes: number) => void,
  ): Promise<void> {
    const hash = createHash('sha256');
    let bytes = 0;
    async function* checked(): AsyncGenerator<Uint8Array> {
      for await (const chunk of body ?? []) {
        bytes += chunk.length;
        if (bytes > wheel.bytes) throw new Refusal(`its file is longer than the expected ${wheel.bytes} bytes`);
        hash.update(chunk);
        onProgress(bytes);
        yield chunk;
      }
    }
    await pipeline(checked, createWriteStream(path));
    if (bytes < wheel.bytes) throw new Error(`the file ended after ${bytes} of ${wheel.bytes} bytes`);
    const found = hash.digest('hex');
    if (found !== wheel.sha256) throw new Refusal(`its file has the SHA-256 ${found}, not ${wheel.sha256}`);
  }
}
