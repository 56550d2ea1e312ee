// What ranks and their hub say to each other. A message is two lengths, a header in JSON, and a payload.

import type { Socket } from 'node:net';

export type Header =
  /** A rank's first message. */
  | { readonly kind: 'hello'; readonly job: string; readonly rank: number; readonly size: number }
  /** A rank has reached its next collective. */
  | { readonly kind: 'call'; readonly description: string }
  /** Every rank has reached it. The payload is those of their calls, in order. */
  | { readonly kind: 'answer'; readonly lengths: readonly number[] }
  | { readonly kind: 'failure'; readonly reason: string };

const PREFIX_BYTES = 10;
const MAX_HEADER_BYTES = 1 << 20;

export function send(socket: Socket, header: Header, payloads: readonly Uint8Array[] = []): void {
  const text = Buffer.from(JSON.stringify(header));
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32LE(text.length, 0);
  prefix.writeUIntLE(
    payloads.reduce((total, { length }) => total + length, 0),
    4,
    6,
  );
  socket.write(Buffer.concat([prefix, text]));
  for (const payload of payloads) if (payload.length > 0) socket.write(payload);
}

/**
 * Calls `hear` with each message. The first has no payload to speak of, so that a stranger cannot make the process
 * gather one. Anything that is no message, or that `hear` throws on, destroys the socket.
 */
export function listen(socket: Socket, hear: (header: Header, payload: Buffer) => void): void {
  let chunks: Buffer[] = [];
  let gathered = 0;
  let needed = PREFIX_BYTES;
  let maxPayloadBytes = MAX_HEADER_BYTES;
  const take = (): void => {
    const bytes = chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
    const [headerBytes, payloadBytes] = [bytes.readUInt32LE(0), bytes.readUIntLE(4, 6)];
    if (headerBytes > MAX_HEADER_BYTES || payloadBytes > maxPayloadBytes) throw new Error('it is not a rank');
    const start = PREFIX_BYTES + headerBytes;
    const end = start + payloadBytes;
    const whole = bytes.length >= end;
    chunks = [whole ? bytes.subarray(end) : bytes];
    gathered = chunks[0].length;
    needed = whole ? PREFIX_BYTES : end;
    if (!whole) return;
    maxPayloadBytes = Infinity;
    hear(JSON.parse(bytes.toString('utf8', PREFIX_BYTES, start)), bytes.subarray(start, end));
  };
  socket.setNoDelay();
  socket.on('data', (chunk: Buffer) => {
    chunks.push(chunk);
    gathered += chunk.length;
    try {
      while (gathered >= needed && !socket.destroyed) take();
    } catch (error) {
      socket.destroy(error as Error);
    }
  });
}
