// Answers each POST of text with its embedding. Requests that arrive together share one run of the model.
//
//   node examples/dist/embedding-server.js [--port 8080] [--width 256] [--layers 4] [--batch 64] [--weights FILE]
//   curl --data-binary 'some text' http://127.0.0.1:8080

import { createServer, type IncomingMessage } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { parseArgs } from 'node:util';
import * as sn from '@sinter/tensor';

const { values: flags } = parseArgs({
  options: {
    port: { type: 'string', default: '8080' },
    width: { type: 'string', default: '256' },
    layers: { type: 'string', default: '4' },
    batch: { type: 'string', default: '64' },
    weights: { type: 'string' },
  },
});
const [port, width, layers, maxBatch] = [flags.port, flags.width, flags.layers, flags.batch].map(Number);

/** Only requests of one shape can share a batch, so texts are padded to one of a few lengths. */
const LENGTHS = [32, 128];
const PADDING = 256;

/** A transformer over bytes, whose outputs are averaged and scaled to a length of 1. */
class Encoder extends sn.nn.Module {
  tokens = new sn.nn.Embedding(PADDING + 1, width);
  positions = new sn.nn.Embedding(Math.max(...LENGTHS), width);
  blocks = Array.from({ length: layers }, () => ({
    norm: new sn.nn.LayerNorm(width),
    attention: new sn.nn.MultiheadAttention(width, 4, { batchFirst: true }),
    mlp: new sn.nn.Sequential(
      new sn.nn.LayerNorm(width),
      new sn.nn.Linear(width, 4 * width),
      sn.gelu,
      new sn.nn.Linear(4 * width, width),
    ),
  }));

  forward(tokens: sn.Tensor): sn.Tensor {
    const [rows, length] = tokens.shape;
    const isText = sn.notEqual(tokens, PADDING);
    const mask = isText.reshape([rows, 1, 1, length]);
    let x = this.tokens.forward(tokens).add(this.positions.forward(sn.arange(length)));
    for (const { norm, attention, mlp } of this.blocks) {
      x = x.add(attention.forward(norm.forward(x), { mask }));
      x = x.add(mlp.forward(x));
    }
    const total = sn.where(isText.unsqueeze(2), x, 0).sum(1);
    return total.normalize();
  }
}

sn.random.seed(0);
const model = new Encoder().eval();
if (flags.weights) model.loadState(await sn.loadSafetensors(flags.weights));
else console.log('no --weights: the model is untrained');

const encode = sn.compile((tokens: sn.Tensor) => model.forward(tokens));
const embed = sn.batcher(encode, { maxBatch, maxWaitMs: 1, maxQueue: 1024 });
for (const length of LENGTHS) await embed.warmup(sn.zeros([1, length], 'int32'));

async function answer(request: IncomingMessage): Promise<[status: number, body: object]> {
  if (request.method !== 'POST') return [405, { error: 'POST the text to embed' }];
  const size = Number(request.headers['content-length']);
  const length = LENGTHS.find((most) => size > 0 && size <= most);
  if (!length) return [400, { error: `send 1 to ${Math.max(...LENGTHS)} bytes, with a Content-Length` }];
  const padded = new Int32Array(length).fill(PADDING);
  padded.set(await buffer(request));
  using tokens = sn.tensor(padded, [1, length]);
  using embedding = await embed(tokens);
  return [200, { embedding: Array.from(await embedding.data(), Number) }];
}

const server = createServer(async (request, response) => {
  const [status, body] = await answer(request).catch((error: sn.SinterError) => {
    return [error.code === 'QUEUE_FULL' ? 503 : 500, { error: error.message }] as const;
  });
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
});
server.listen(port, '127.0.0.1', () => {
  const address = server.address();
  if (typeof address === 'object') console.log(`listening on http://127.0.0.1:${address?.port}`);
});
