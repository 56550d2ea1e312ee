import { findRuntime } from '@sinter/runtime';
import * as sn from '@sinter/tensor';
import * as ort from 'onnxruntime-node';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { fromShared, share, warmup } from './index.js';
import { floats, longs, model, node, noise, onHost, single, tensor } from './testing/models.js';
import { AS_WRITTEN, expectNumbers, expectOutputs, numbersOf, onCpu, onSinter } from './testing/sessions.js';

const STAY = { preferredOutputLocation: 'gpu-buffer' };
const SIZE = 2000;
const inputs = { x: { type: 'float32', dims: ['size'] } };
const increment = model({ inputs, constants: { one: floats([1]) }, nodes: [node('Add', ['x', 'one'], 'y')] });
const filled = (value) => floats(new Array(SIZE).fill(value));
const usedBytes = () => findRuntime().stats().memory.used;

/** Counts the copies of whole tensors, each way. */
function watchCopies() {
  const runtime = findRuntime();
  const [up, down] = [vi.spyOn(runtime.device, 'upload'), vi.spyOn(runtime, 'readInto')];
  onTestFinished(() => vi.restoreAllMocks());
  return () => ({ up: up.mock.calls.length, down: down.mock.calls.length });
}

async function downloaded(outputs) {
  for (const output of Object.values(outputs)) await output.getData(true);
  return outputs;
}

describe('outputs that stay on the device', () => {
  it('are fed back in with no copy, and may be disposed as soon as the run has begun', async () => {
    const session = await onSinter(increment, { strict: true }, STAY);
    const copies = watchCopies();
    let x = filled(0);
    for (let step = 0; step < 20; step++) {
      const running = session.run({ x });
      x.dispose();
      x = (await running).y;
    }
    expect([x.location, x.dims, copies()]).toEqual(['gpu-buffer', [SIZE], { up: 1, down: 0 }]);
    expect([...(await x.getData(true))]).toEqual(numbersOf(filled(20)));
  });

  it('are chosen by name or by pattern, whichever provider makes or reads them', async () => {
    const nodes = [node('Neg', 'x', 'a'), onHost('x', 'b'), node('Abs', 'b', 'c'), onHost('c', 'd')];
    const graph = model({ inputs, nodes, outputs: ['a', 'b', 'c', 'd', 'x'] });
    const preferredOutputLocation = { a: 'gpu-buffer', d: 'cpu', absent: 'gpu-buffer' };
    const session = await onSinter(graph, { keepOnDevice: /^[b-x]$/g }, { preferredOutputLocation });
    const reference = await onCpu(graph);
    const x = noise([SIZE]);
    const first = await session.run({ x });
    expect(Object.keys(first).filter((name) => first[name].location === 'cpu')).toEqual(['d']);
    const second = await session.run({ x: first.a });
    const expected = await reference.run({ x });
    expectOutputs(await downloaded(second), await reference.run({ x: expected.a }));
    expectOutputs(await downloaded(first), expected);
  });

  it.for(['bool', 'int8', 'uint16', 'int64', 'float16', 'float64'])('may be %s, or empty', async (type) => {
    const graph = model({ inputs: { x: { type, dims: ['size'] } }, nodes: [node('Identity', 'x', 'y')] });
    const session = await onSinter(graph, { strict: true }, { ...STAY, ...AS_WRITTEN });
    for (const x of [tensor(type, [1, 0, 1]), tensor(type, [])]) {
      const { y } = await session.run({ x: (await session.run({ x })).y });
      expect([y.type, await y.getData(true)]).toEqual([type, x.data]);
    }
  });

  it('serve as preallocated outputs, even of the run that reads them', async () => {
    const session = await onSinter(increment, {}, STAY);
    const { y } = await session.run({ x: filled(0) });
    const earlier = sn.fromShared(share(y));
    expect((await session.run({ x: y }, { y })).y).toBe(y);
    expect([(await y.getData(true))[0], earlier.dataSync()[0]]).toEqual([2, 1]);
    earlier.dispose();
  });

  it('report a bad index when they are read', async () => {
    const nodes = [node('Neg', 'at', 'minus'), node('Gather', ['x', 'minus'], 'y')];
    const feeds = { x: noise([6]), at: longs(new Array(SIZE).fill(-6)) };
    const { y } = await (await onSinter(model({ inputs: feeds, nodes }), {}, STAY)).run(feeds);
    await expect(y.getData()).rejects.toThrow(/out of range/);
    y.dispose();
  });

  it('outlive their session, and are freed by dispose, by a failed run and by the garbage collector', async () => {
    gc();
    await new Promise((resolve) => setTimeout(resolve, 50));
    const before = usedBytes();
    const nodes = [node('Neg', 'x', 'y'), node('SequenceConstruct', 'x', 'list')];
    const session = await onSinter(model({ inputs, nodes, outputs: ['y', 'list'] }), {}, STAY);
    await expect(session.run({ x: filled(1) })).rejects.toThrow(/not a tensor/);
    const kept = (await session.run({ x: filled(1) }, ['y'])).y;
    await session.run({ x: filled(2) }, ['y']);
    await session.release();
    expect((await kept.getData())[0]).toBe(-1);
    kept.dispose();
    await vi.waitFor(() => {
      gc();
      expect(usedBytes()).toBe(before);
    }, 10_000);
  });

  it('are freed by warmup', async () => {
    const session = await onSinter(increment, {}, STAY);
    await warmup(session, { x: [SIZE] });
    const before = usedBytes();
    await warmup(session, { x: [SIZE] });
    expect(usedBytes()).toBeLessThanOrEqual(before);
  });

  it("are refused once disposed, and so are buffers that are not Sinter's", async () => {
    const session = await onSinter(increment, {}, STAY);
    const { y } = await session.run({ x: filled(0) });
    const alias = ort.Tensor.fromGpuBuffer(y.gpuBuffer, { dataType: 'float32', dims: y.dims });
    y.dispose();
    for (const x of [y, alias]) await expect(session.run({ x })).rejects.toThrow(/input 'x' has been disposed/);
    const foreign = ort.Tensor.fromGpuBuffer({ size: 4 }, { dataType: 'float32', dims: [1] });
    await expect(session.run({ x: foreign })).rejects.toThrow(/not Sinter's/);
  });
});

describe('sharing with the tensor API', () => {
  it('copies nothing, and each side keeps its own lifetime', async () => {
    const session = await onSinter(increment, {}, STAY);
    const copies = watchCopies();
    const pending = sn.scope(() => sn.mul(sn.ones([SIZE]), 3));
    const x = fromShared(ort, sn.share(pending));
    pending.dispose();
    const { y } = await session.run({ x });
    const result = sn.fromShared(share(y));
    for (const used of [x, y]) used.dispose();
    expect(copies()).toEqual({ up: 0, down: 0 });
    expectNumbers([...(await sn.scope(() => sn.sum(result).data()))], [4 * SIZE]);
    result.dispose();
  });

  it('says what is wrong', () => {
    expect(() => share(filled(0))).toThrow(/location is 'gpu-buffer'/);
    expect(() => sn.fromShared(filled(0))).toThrow(/what `share` gives/);
    const x = sn.zeros([2]);
    const shared = sn.share(x);
    x.dispose();
    expect(() => fromShared(ort, shared)).toThrow(/disposed after it was shared/);
  });
});

it('takes float16 as bits, or as a Float16Array', async () => {
  const x = tensor('float16', [1.5, -2]);
  const session = await onSinter(single('Neg', [x]).model);
  // Node.js 20 has no Float16Array, so there its name stands in for it.
  const bits = new Uint16Array(x.data.buffer);
  const named =
    globalThis.Float16Array?.of(1.5, -2) ??
    Object.defineProperty(bits.slice(), Symbol.toStringTag, { value: 'Float16Array' });
  for (const data of [bits, named]) {
    const { y } = await session.run({ x0: { type: 'float16', dims: [2], data } });
    expect([...new Uint16Array(y.data.buffer)]).toEqual([0xbe00, 0x4000]);
  }
});
