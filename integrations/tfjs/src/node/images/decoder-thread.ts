import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from 'node:worker_threads';
import type { Pixels } from './pixels.js';
import type { Sharp } from './sharp.js';

export interface DecodeRequest {
  readonly contents: Uint8Array;
  readonly allFrames?: boolean;
  /** Divides the width and the height. */
  readonly ratio?: number;
  readonly acceptsTruncated?: boolean;
}

type Reply = { readonly pixels: Pixels } | { readonly problem: string };

interface Line {
  readonly port: MessagePort;
  /** Becomes 1 when a reply is waiting at the port. */
  readonly replied: Int32Array;
}

/** The worker's whole program. It is sent as text, so it can use nothing else in this module. */
function serve(load: NodeJS.Require): void {
  const { port, replied, sharpPath }: Line & { sharpPath: string } = load('node:worker_threads').workerData;

  async function decode({ contents, allFrames = false, ratio = 1, acceptsTruncated }: DecodeRequest): Promise<Pixels> {
    const sharp: Sharp = load(sharpPath);
    // TensorFlow gives the stored values: it applies no colour profile, and overlooks a decoder's warnings.
    const image = sharp(contents, {
      animated: allFrames,
      ignoreIcc: true,
      failOn: acceptsTruncated ? 'none' : 'error',
    });
    const stored = await image.metadata();
    if (ratio > 1) image.resize(Math.ceil(stored.width / ratio), Math.ceil(stored.height / ratio), { fit: 'fill' });
    const { data, info } = await image.toColourspace('srgb').raw().toBuffer({ resolveWithObject: true });
    const frames = allFrames ? (stored.pages ?? 1) : 1;
    const channels = stored.space === 'cmyk' ? 3 : stored.channels;
    return { data, stride: info.channels, frames, height: info.height / frames, width: info.width, channels };
  }

  port.on('message', async (request: DecodeRequest) => {
    try {
      port.postMessage({ pixels: await decode(request) });
    } catch (error) {
      port.postMessage({ problem: error instanceof Error ? error.message : String(error) });
    }
    Atomics.store(replied, 0, 1);
    Atomics.notify(replied, 0);
  });
}

/** A blocked thread cannot hear that its worker died, so only a limit ends that wait. */
const PATIENCE_SECONDS = 120;

let running: (Line & { readonly worker: Worker }) | undefined;

function start(sharpPath: string): NonNullable<typeof running> {
  const { port1, port2 } = new MessageChannel();
  const replied = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(`(${serve})(require)`, {
    eval: true,
    // The program's own loaders and preloads have no business here, and some would wait on the blocked thread.
    execArgv: [],
    env: { ...process.env, NODE_OPTIONS: '' },
    workerData: { port: port2, replied, sharpPath },
    transferList: [port2],
  });
  const forget = () => {
    if (running?.worker === worker) running = undefined;
  };
  worker.on('error', forget).on('exit', forget).unref();
  return { worker, port: port1, replied };
}

/**
 * Decodes with sharp and waits for it: tfjs-node's decoders are synchronous, and sharp is not. The caller must have
 * loaded sharp already, or its libraries are unloaded when the worker ends.
 */
export function decodeAndWait(sharpPath: string, request: DecodeRequest): Pixels {
  running ??= start(sharpPath);
  const { worker, port, replied } = running;
  // Posting a view would copy the whole buffer behind it, which may be an archive of many images.
  const contents = new Uint8Array(request.contents);
  Atomics.store(replied, 0, 0);
  port.postMessage({ ...request, contents }, [contents.buffer]);
  // The wake-up for one reply can arrive late, during the wait for the next.
  while (Atomics.load(replied, 0) === 0) {
    if (Atomics.wait(replied, 0, 0, PATIENCE_SECONDS * 1000) !== 'timed-out') continue;
    running = undefined;
    void worker.terminate();
    throw new Error(`the decoder gave no answer in ${PATIENCE_SECONDS} s`);
  }
  const reply: Reply = receiveMessageOnPort(port)?.message;
  if ('problem' in reply) throw new Error(reply.problem);
  return reply.pixels;
}
