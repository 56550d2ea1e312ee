import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { bytesOf } from '@sinter/core';
import { findRuntime } from '@sinter/runtime';
import * as ort from 'onnxruntime-node';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { explain, register, warmup } from './index.js';
import { floats, longs, model, node, noise, onHost, single } from './testing/models.js';
import { images, residualNetwork } from './testing/networks.js';
import { AS_WRITTEN, expectOutputs, expectParity, numbersOf, onCpu, onSinter } from './testing/sessions.js';

function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'sinter-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

const usedBytes = () => findRuntime().stats().memory.used;

describe('loading', () => {
  it('takes a path, or a view into a larger buffer', async () => {
    const bytes = residualNetwork();
    const path = join(scratchFolder(), 'a modèl.onnx');
    writeFileSync(path, bytes);
    await expectParity(path, images(1));
    await expectParity(Buffer.concat([Buffer.from('abc'), bytes]).subarray(3), images(1));
  });

  it('reads external data from a file or from memory', async () => {
    const [w, feeds] = [noise([30, 30]), { x: noise([2, 30]) }];
    const constants = { w: { type: w.type, dims: w.dims, externalFile: 'w.bin' } };
    const bytes = model({ inputs: feeds, constants, nodes: [node('MatMul', ['x', 'w'], 'y')] });
    const folder = scratchFolder();
    writeFileSync(join(folder, 'model.onnx'), bytes);
    writeFileSync(join(folder, 'w.bin'), w.data);
    await expectParity(join(folder, 'model.onnx'), feeds);
    await expectParity(bytes, feeds, { strict: true }, { externalData: [{ path: 'w.bin', data: bytesOf(w.data) }] });
  });

  it('gives the names and metadata that the stock binding gives', async () => {
    const [session, reference] = [await onSinter(residualNetwork()), await onCpu(residualNetwork())];
    for (const key of ['inputNames', 'outputNames', 'inputMetadata']) expect(session[key]).toEqual(reference[key]);
    expect(session.outputMetadata).toEqual(reference.outputMetadata);
  });

  it.for([
    ['a missing file', '/no/such/model.onnx', /doesn't exist/],
    ['bytes that are no model', new Uint8Array([1, 2, 3, 4]), /protobuf parsing failed/i],
    ['no bytes', new Uint8Array(0), /the model is empty/],
    ['an unknown op', model({ inputs: { x: noise([1]) }, nodes: [node('Frobnicate', 'x', 'y')] }), /Frobnicate/],
  ])('rejects %s', ([, source, message]) => expect(onSinter(source)).rejects.toThrow(message));

  it('treats names as text', async () => {
    const feeds = { constructor: noise([3]) };
    const nodes = [
      node('Exp', 'constructor', '__proto__'),
      onHost('__proto__', 'toString'),
      node('Neg', 'toString', 'a "b"'),
    ];
    await expectParity(model({ inputs: feeds, nodes, outputs: ['a "b"'] }), feeds, {});
  });

  it('leaves alone a session that does not ask for it, however often it is registered', async () => {
    register(ort);
    const session = await ort.InferenceSession.create(residualNetwork());
    expect(() => explain(session)).toThrow(/not created with 'sinter'/);
    await session.release();
  });
});

describe('options', () => {
  it('reach ONNX Runtime', async () => {
    const opsWith = async (options) =>
      explain(await onSinter(residualNetwork(), {}, options)).nodes.map(({ op }) => op);
    expect(await opsWith({ intraOpNumThreads: 1 })).not.toContain('BatchNormalization');
    expect(await opsWith(AS_WRITTEN)).toContain('BatchNormalization');
    const extra = { optimization: { disable_specified_optimizers: 'ConvBNFusion' } };
    expect(await opsWith({ extra })).toContain('BatchNormalization');
  });

  it('write a profile', async () => {
    const folder = scratchFolder();
    const session = await onSinter(
      residualNetwork(),
      {},
      { enableProfiling: true, profileFilePrefix: join(folder, 'p') },
    );
    await session.run(images(1), { tag: 'first', logSeverityLevel: 4 });
    session.endProfiling();
    const events = JSON.parse(readFileSync(join(folder, readdirSync(folder)[0]), 'utf8'));
    expect(events.map(({ args }) => args.provider)).toContain('SinterExecutionProvider');
  });

  it.for([
    [{ precision: 'fp8' }, {}, /precision must be one of/],
    [{ precison: 'fp16' }, {}, /no setting 'precison'/],
    [{ deviceId: -1 }, {}, /deviceId must be a whole number/],
    [{ device: 'auto', deviceId: 999 }, {}, /GPU|CUDA|NVIDIA/],
    [{}, { intraOpNumThreads: 1.5 }, /intraOpNumThreads must be a whole number/],
    [{}, { graphOptimizationLevel: 'toString' }, /graphOptimizationLevel must be one of/],
    [{}, { extra: { session: { a: 1 } } }, /extra.session.a must be a string/],
    [{}, { externalData: ['w.bin'] }, /externalData must be \{ path/],
    [{}, { preferredOutputLocation: { y: 'texture' } }, /preferredOutputLocation must be one of/],
    [{ keepOnDevice: 'y' }, {}, /keepOnDevice must be a regular expression/],
    [{}, { optimizedModelFilePath: 'out.onnx' }, /does not support optimizedModelFilePath/],
  ])('are rejected: %j %j', ([provider, options, message]) =>
    expect(onSinter(residualNetwork(), provider, options)).rejects.toThrow(message),
  );
});

describe('run', () => {
  const feeds = { x: floats([1, -2]) };
  const nodes = [node('Neg', 'x', 'a'), node('Abs', 'x', 'b'), onHost('b', 'c')];
  const threeOutputs = model({ inputs: feeds, nodes, outputs: ['a', 'b', 'c'] });

  it('gives only what is fetched', async () => {
    const session = await onSinter(threeOutputs);
    expectOutputs(await session.run(feeds, ['b', 'a']), { a: floats([-1, 2]), b: floats([1, 2]) });
  });

  it('fills preallocated outputs, from either provider', async () => {
    const session = await onSinter(threeOutputs);
    const targets = { a: floats([0, 0]), c: floats([0, 0]) };
    const results = await session.run(feeds, targets);
    expect(results.a).toBe(targets.a);
    expectOutputs(targets, await session.run(feeds, ['a', 'c']));
    await expect(session.run(feeds, { a: floats([0]) })).rejects.toThrow(/'a' is a float32\[2\], but a float32\[1\]/);
  });

  it('passes strings to and from the CPU provider', async () => {
    const text = { x: new ort.Tensor('string', ['1.5', '-20'], [2]), echo: new ort.Tensor('string', ['', 'é😀'], [2]) };
    const nodes = [node('Cast', 'x', 'a', { to: 1 }), node('Neg', 'a', 'y'), node('Identity', 'echo', 'same')];
    const session = await onSinter(model({ inputs: text, nodes, outputs: ['y', 'same'] }));
    expectOutputs(await session.run(text), { y: floats([-1.5, 20]), same: text.echo });
  });

  it.for([1, 2, 4])('takes feeds that lie %i elements into a shared buffer', async (offset) => {
    const operands = [noise([64, 64]), noise([64, 64]), noise([64])];
    const { model, feeds } = single('Gemm', operands);
    const shifted = Object.entries(feeds).map(([name, { data, dims }]) => {
      const view = new Float32Array(new SharedArrayBuffer(data.byteLength + 16), 4 * offset, data.length);
      view.set(data);
      return [name, new ort.Tensor('float32', view, dims)];
    });
    const session = await onSinter(model);
    expectOutputs(await session.run(Object.fromEntries(shifted)), await (await onCpu(model)).run(feeds));
  });

  it('rejects an output that is not a tensor', async () => {
    const { model, feeds } = single('SequenceConstruct', [noise([2])]);
    await expect((await onSinter(model)).run(feeds)).rejects.toThrow(/output 'y' is not a tensor/);
  });

  function transferred() {
    const { x } = images(1);
    structuredClone(x.data, { transfer: [x.data.buffer] });
    return x;
  }

  it.for([
    ['another type', longs(new Array(768).fill(0), [1, 3, 16, 16]), /input 'x' must be float32, not int64/],
    ['another rank', noise([3, 16, 16]), /Invalid rank for input: x/],
    ['another size', noise([1, 4, 16, 16]), /invalid dimensions for input: x/],
    ['no tensor', [1, 2], /input 'x' is not a Tensor/],
    ['null', null, /input 'x' is not a Tensor/],
    ['another array', { type: 'float32', dims: [2], data: new Int32Array(2) }, /must hold a Float32Array/],
    ['transferred data', transferred(), /has 0 elements, but its shape is \[1,3,16,16\]/],
  ])('rejects a feed of %s, loses nothing and goes on', async ([, x, message]) => {
    const session = await expectParity(residualNetwork(), images(1));
    const before = usedBytes();
    await expect(session.run({ x })).rejects.toThrow(message);
    expect((await session.run(images(1))).y.dims).toEqual([1, 5]);
    expect(usedBytes()).toBe(before);
  });

  it('gives each of 100 runs at once its own result', async () => {
    const graphs = [residualNetwork(), residualNetwork({ mixed: true })];
    const sessions = await Promise.all(graphs.map((graph) => onSinter(graph)));
    const references = await Promise.all(graphs.map((graph) => onCpu(graph)));
    const feedSets = Array.from({ length: 100 }, (_, i) => images(1 + (i % 3)));
    const runs = feedSets.map((feeds, i) => sessions[i % 2].run(feeds));
    for (const [i, result] of (await Promise.all(runs)).entries()) {
      expectOutputs(result, await references[i % 2].run(feedSets[i]));
    }
  });
});

describe('release', () => {
  it('lets the runs that have begun finish, and refuses later ones', async () => {
    const [session, feeds] = [await onSinter(residualNetwork({ mixed: true })), images(1)];
    const expected = await session.run(feeds);
    const runs = Array.from({ length: 20 }, () => session.run(feeds));
    const released = session.release();
    await expect(session.run(feeds)).rejects.toThrow('the session has been released');
    for (const result of await Promise.all(runs)) expectOutputs(result, expected);
    await released;
  });

  it('leaves no memory in use, after failures too', async () => {
    const before = usedBytes();
    const nodes = [node('Exp', 'x', 'a'), onHost('a', 'b'), node('Gather', ['b', 'at'], 'c'), onHost('c', 'y')];
    const gathering = (at) => ({ x: noise([2000]), at: longs(new Array(2000).fill(at)) });
    for (let cycle = 0; cycle < 10; cycle++) {
      const sessions = [
        await onSinter(residualNetwork({ mixed: true })),
        await onSinter(model({ inputs: gathering(0), nodes })),
      ];
      await sessions[0].run(images(2));
      const loaded = usedBytes();
      expect(loaded).toBeGreaterThan(before);
      await sessions[0].run(images(2));
      await expect(sessions[1].run(gathering(2000))).rejects.toThrow(/out of range/);
      await expect(onSinter(residualNetwork({ mixed: true }), { strict: true })).rejects.toThrow(/strict/);
      expect(usedBytes()).toBe(loaded);
      await Promise.all(sessions.map((session) => session.release()));
      expect(usedBytes()).toBe(before);
    }
  });

  it('happens when a session is collected', async () => {
    const before = usedBytes();
    const forget = async () => {
      const session = await ort.InferenceSession.create(residualNetwork(), { executionProviders: ['sinter'] });
      await session.run(images(1));
      return usedBytes();
    };
    expect(await forget()).toBeGreaterThan(before);
    await vi.waitFor(() => {
      gc();
      expect(usedBytes()).toBe(before);
    }, 10_000);
  });
});

describe('explain and warmup', () => {
  it('list the steps of the latest run', async () => {
    const session = await onSinter(residualNetwork());
    expect(explain(session)).toMatchObject({ device: findRuntime().device.description, steps: [] });
    await session.run(images(1));
    expect(explain(session).steps.filter(({ ops }) => ops.includes('conv'))).toHaveLength(2);
  });

  it('compile and tune ahead of the first run', async () => {
    const session = await onSinter(residualNetwork());
    const { device } = findRuntime();
    const [load, tunings] = [device.load.bind(device), []];
    vi.spyOn(device, 'load').mockImplementation(function* (program) {
      const executable = yield* load(program);
      tunings.push(vi.spyOn(executable, 'optimise'));
      return executable;
    });
    onTestFinished(() => vi.restoreAllMocks());
    await warmup(session, [{ x: [1, 3, 16, 16] }, images(5)]);
    const loads = tunings.length;
    for (const batch of [5, 1]) expect(numbersOf((await session.run(images(batch))).y)).toHaveLength(5 * batch);
    expect(tunings).toHaveLength(loads);
    expect(tunings.flatMap(({ mock }) => mock.calls)).toHaveLength(2);
  });

  it('say which input is wrong', async () => {
    const session = await onSinter(residualNetwork());
    await expect(warmup(session)).rejects.toThrow(
      "input 'x' needs a shape: the model leaves it open as [batch,3,16,16]",
    );
    await expect(warmup(session, { image: [1] })).rejects.toThrow("no input 'image'; its inputs are x");
  });
});
