// What users do with the arrays that they give and get, and what a session's errors carry.

import { spawnSync } from 'node:child_process';
import { inspect } from 'node:util';
import * as ort from 'onnxruntime-node';
import { describe, expect, it } from 'vitest';
import { batcher, explain, memory, warmup } from './index.js';
import { floats, longs, model, node, noise, onHost } from './testing/models.js';
import { AS_WRITTEN, numbersOf, onSinter } from './testing/sessions.js';

const MIB = 2 ** 20;
const negation = (x) => model({ inputs: { x }, nodes: [node('Neg', 'x', 'y')] });
const transfer = ({ data }) => structuredClone(data.buffer, { transfer: [data.buffer] });
const ones = (length) => new ort.Tensor('float32', new Float32Array(length).fill(1), [length]);

describe('arrays', () => {
  it.for(['cpu', 'gpu-buffer'])("an output's dims are the user's, on %s", async (preferredOutputLocation) => {
    const x = noise([1, 5]);
    const session = await onSinter(negation(x), {}, { preferredOutputLocation });
    for (const run of [(feeds) => session.run(feeds), batcher(ort, session, { maxBatch: 1 })]) {
      for (let i = 0; i < 3; i++) expect((await run({ x })).y.dims.splice(0)).toEqual([1, 5]);
    }
  });

  it('so are the metadata and the reports', async () => {
    const session = await onSinter(negation(noise([1, 5])));
    session.inputMetadata[0].shape[1] = 4;
    await expect(session.run({ x: noise([1, 4]) })).rejects.toThrow('invalid dimensions');
    explain(session).nodes.pop().op = 'Edited';
    expect(explain(session).nodes).toEqual([{ op: 'Neg', name: 'y', provider: 'sinter' }]);
  });

  it("a feed's dims are taken at the call", async () => {
    const session = await onSinter(negation({ type: 'float32', dims: ['rows', 'columns'] }));
    const x = noise([2, 3]);
    const running = session.run({ x });
    x.dims.reverse();
    expect((await running).y.dims).toEqual([2, 3]);
  });
});

describe('memory that is transferred in mid-run', () => {
  it('still gives the result', () => {
    const script = new URL('./testing/transfers.mjs', import.meta.url).pathname;
    const inputs = { z: { type: 'float32', dims: ['m'] }, x: { type: 'float32', dims: ['n'] } };
    // The CPU node that reads x waits for a partition, and so for the event loop.
    const nodes = [
      node('ReduceMax', 'z', 'top'),
      node('Cast', 'top', 'first', { to: 7 }),
      node('ArrayFeatureExtractor@ai.onnx.ml', ['x', 'first'], 'y'),
    ];
    const input = model({ inputs, nodes });
    const { stdout, stderr, signal } = spawnSync(process.execPath, ['--expose-gc', script], {
      input,
      encoding: 'utf8',
    });
    expect({ stdout, signal }, stderr).toEqual({ stdout: '7\n7\n', signal: null });
  });

  it.for([
    ['Sinter', node('Neg', 'x', 'y')],
    ['the CPU provider', onHost('x', 'y')],
  ])('rejects a run that waits to give it to %s', async ([, reader]) => {
    const [x, lost] = [ones(4), ones(4)];
    const session = await onSinter(model({ inputs: { x }, nodes: [reader] }));
    const runs = [...Array(8).fill(x), lost].map((feed) => session.run({ x: feed }));
    transfer(lost);
    await expect(runs.pop()).rejects.toMatchObject({
      code: 'INVALID_ARGUMENT',
      message: expect.stringContaining("'x' was transferred"),
    });
    await Promise.all(runs);
  });

  it('rejects a run that would fill it', async () => {
    const [x, y] = [ones(MIB), ones(MIB)];
    const running = (await onSinter(negation(x))).run({ x }, { y });
    transfer(y);
    await expect(running).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
  });
});

describe('forgotten outputs', () => {
  it.for([
    [64, 200],
    [3.5, 8],
  ])('are collected within a limit of %d MiB', async ([limit, runs]) => {
    const inputs = { x: floats([1]) };
    const nodes = [node('Cast', 'x', 'wide', { to: 11 }), node('Expand', ['wide', 'to'], 'y')];
    const provider = { keepOnDevice: /y/, memoryLimit: limit * MIB };
    const session = await onSinter(model({ inputs, constants: { to: longs([MIB / 8]) }, nodes }), provider);
    const { y: kept } = await session.run(inputs);
    const before = memory().used;
    for (let i = 0; i < runs; i++) await session.run(inputs);
    expect(memory().used - before).toBeLessThan(limit * MIB);
    expect((await kept.getData(true))[0]).toBe(1);
  });
});

describe('errors', () => {
  const mixed = (inputs, ...nodes) => model({ inputs, nodes: [onHost('x', 'a'), ...nodes, onHost('b', 'y')] });

  it('keep their codes in a model that has a CPU node, each run its own', async () => {
    const inputs = { x: floats([1, 2]), at: { type: 'int64', dims: ['n'] } };
    const session = await onSinter(mixed(inputs, node('Gather', ['a', 'at'], 'b')), { memoryLimit: MIB });
    const lists = [[0, 5], Array(MIB / 4).fill(0), [1], Array(2000).fill(9)];
    const runs = await Promise.allSettled(lists.map((at) => session.run({ ...inputs, at: longs(at) })));
    expect(runs.map(({ reason, value }) => reason?.code ?? numbersOf(value.y))).toEqual([
      'INDEX_OUT_OF_RANGE',
      'OUT_OF_MEMORY',
      [0.3125],
      'INDEX_OUT_OF_RANGE',
    ]);
  });

  it('refuse to warm up on more than the host holds', async () => {
    const session = await onSinter(negation({ type: 'float32', dims: ['rows', 'columns'] }));
    await expect(warmup(session, { x: [1e6, 1e6] })).rejects.toMatchObject({ code: 'OUT_OF_MEMORY' });
  });

  const name = 'a\x1b[2J\nb';
  const named = (made, inputs) => model({ inputs, nodes: [{ ...made, name }] });
  const feeds = { x: floats([1, 2]), to: longs([3]) };

  it.for([
    ['under strict', () => onSinter(named(onHost('x', 'y'), feeds), { strict: true })],
    ["in ONNX Runtime's own", () => onSinter(named(node('Unheard', 'x', 'y'), feeds))],
    [
      'in a run',
      async () => (await onSinter(named(node('Reshape', ['x', 'to'], 'y'), feeds), {}, AS_WRITTEN)).run(feeds),
    ],
    [
      'in a CPU node',
      async () => (await onSinter(named(node('ArrayFeatureExtractor@ai.onnx.ml', ['x', 'to'], 'y'), feeds))).run(feeds),
    ],
  ])("escape a node's name %s", async ([, fail]) => {
    const error = await fail().catch((thrown) => thrown);
    expect(error.message).toMatch(/^\P{Cc}*a\\u001b\[2J\P{Cc}*$/u);
    expect(inspect(error)).not.toContain('\x1b');
  });
});
