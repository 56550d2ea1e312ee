// Opens the GPU device, copies to it and back, runs a matmul and a convolution, and prints what it saw as JSON.
//
//   node stub-process.mjs MEBIBYTES

import * as s from '@sinter/core';
import { openCudaDevice } from '@sinter/cuda';

const warnings = [];
process.on('warning', ({ code, message }) => warnings.push(`${code} ${message}`));

const { SINTER_CACHE_DIR: cacheDir, SINTER_LIBRARY_PATH: libraryPath = '' } = process.env;
const device = await new s.Background(openCudaDevice({ index: 0, cacheDir, libraryPath, selfCheck: false })).result();
device.configure({ memoryLimit: '100%', allocation: 'first-use', nvtx: false, cudnn: true });

async function roundTrips(bytes) {
  // The pattern's length divides no segment's.
  const [sent, received] = [Buffer.alloc(bytes, 'a pattern'), Buffer.alloc(bytes)];
  const buffer = device.allocate(bytes);
  await device.uploadAsync(buffer, sent);
  device.download(buffer, received);
  const first = received.equals(sent);
  device.upload(buffer, sent.fill('another'));
  // The second of two downloads at once has a stream of its own, if the addon's thread can write to its array.
  const again = Buffer.alloc(Math.min(bytes, 2 ** 21));
  const resizable = new Uint8Array(new ArrayBuffer(again.length, { maxByteLength: again.length }));
  await Promise.all([received, again, resizable].map((into) => device.downloadAsync(buffer, into)));
  // Short reads are soon polled, and each brings two more ranges with it.
  const parts = [2, 1].map((count) => ({ buffer, count }));
  const texts = new Set();
  for (let round = 0; round < 8; round++) {
    const [start, into] = [Buffer.alloc(5), Buffer.alloc(3)];
    await device.downloadAsync(buffer, start, { parts, into });
    texts.add(`${start} ${into}`);
  }
  device.free(buffer);
  return [
    first,
    [received, again, resizable].every((into) => sent.subarray(0, into.length).equals(into)) &&
      [...texts].join() === 'anoth ana',
  ];
}

function engineOf(operation, ...shapes) {
  const parameters = shapes.map((shape) => s.parameter({ shape, dtype: 'float32' }));
  const graph = { parameters, outputs: [operation(...parameters)] };
  const executable = s.complete(device.load(s.complete(s.compileGraph(graph, 'fp32')).main.program));
  const buffers = [...parameters, ...graph.outputs].map((value) => device.allocate(s.byteLengthOf(value)));
  executable.run(buffers.slice(0, -1), buffers.slice(-1));
  const [{ detail }] = executable.describe();
  executable.dispose();
  for (const buffer of buffers) device.free(buffer);
  return detail;
}

const copies = await roundTrips(Number(process.argv[2]) * 2 ** 20 + 5);
const matmul = engineOf(s.matmul, [16, 16], [16, 16]);
const convolution = engineOf(s.conv, [1, 8, 8, 8], [8, 3, 3, 8]);
device.trim();
await device.finished();
const { description, precisions, context } = device;
const { pools, spills } = context.gpu.info;
const { reserved, limit } = device.memory();
console.log(
  JSON.stringify({ description, precisions, pools, spills, copies, matmul, convolution, reserved, limit, warnings }),
);
