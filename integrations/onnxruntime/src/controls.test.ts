import { findRuntime } from '@sinter/runtime';
import { afterEach, expect, it, vi } from 'vitest';
import { explain, memory, profile, stats, trim } from './index.js';
import { floats, model, node, noise } from './testing/models.js';
import { expectParity, onSinter } from './testing/sessions.js';

const feeds = { x: noise([1, 2, 6, 6]) };
const network = model({
  inputs: feeds,
  constants: { w: noise([2, 2, 3, 3]) },
  nodes: [
    node('Conv', ['x', 'w'], 'first'),
    node('ConvTranspose', ['first', 'w'], 'second'),
    node('Conv', ['second', 'w'], 'third'),
    node('Exp', 'third', 'powers'),
    node('Sin', 'powers', 'y'),
  ],
});

afterEach(() => vi.restoreAllMocks());

it("gives a session's settings to its programs, and a node's to its convolution alone", async () => {
  const load = vi.spyOn(findRuntime().device, 'load');
  const own = { workspaceLimit: '1 MiB', deterministic: true, replay: false, algorithm: 'heuristic' };
  const convolutions = { first: { cudnn: false }, second: { algorithm: 'no-workspace', workspaceLimit: '2 KiB' } };
  await (await onSinter(network, { ...own, convolutions })).run(feeds);
  const { policy, steps } = load.mock.calls[0][0];
  expect(policy).toMatchObject({ ...own, workspaceLimit: 2 ** 20, cudnn: true });
  const ops = steps.flatMap(({ body }) => body.nodes.map(({ op }) => op)).filter(({ kind }) => /^conv/.test(kind));
  expect(ops.map(({ cudnn, algorithm, workspaceLimit }) => ({ cudnn, algorithm, workspaceLimit }))).toEqual([
    { cudnn: false },
    { algorithm: 'no-workspace', workspaceLimit: 2048 },
    {},
  ]);
});

it('runs each op as a step without fusion', async () => {
  const fused = async (fusion) => {
    const session = await onSinter(network, { fusion });
    await session.run(feeds);
    return explain(session).steps.some(({ ops }) => ops.includes('exp') && ops.includes('sin'));
  };
  expect([await fused(true), await fused(false)]).toEqual([true, false]);
});

it.for([
  [
    { convolutions: { fourth: {} } },
    /convolution that Sinter runs, one of \[ 'first', 'second', 'third' \], not 'fourth'/,
  ],
  [{ convolutions: { powers: {} } }, /not 'powers'/],
  [
    { convolutions: { first: { precision: 'fp16' } } },
    /convolutions\['first'\] must be an object with any of algorithm/,
  ],
  [{ convolutions: { first: { workspaceLimit: 'much' } } }, /convolutions\['first'\]: workspaceLimit must be/],
  [{ convolutions: 'first' }, /convolutions must be an object/],
  [{ allocation: 'at-once' }, /allocation is a setting of the whole process/],
])('rejects the provider options %j', ([options, message]) =>
  expect(onSinter(network, options)).rejects.toThrow(message),
);

it('holds one session to its own memory limit, for weights, feeds and results', async () => {
  const { used } = memory();
  const inputs = { x: { type: 'float32', dims: ['rows', 1] } };
  const graph = model({ inputs, constants: { w: noise([1, 4096]) }, nodes: [node('Add', ['x', 'w'], 'y')] });
  const refused = { code: 'OUT_OF_MEMORY' };
  await expect(onSinter(graph, { memoryLimit: '8 KiB' })).rejects.toMatchObject(refused);
  const [small, other] = [await onSinter(graph, { memoryLimit: '100 KiB' }), await onSinter(graph)];
  for (const rows of [8, 30_000]) await expect(small.run({ x: noise([rows, 1]) })).rejects.toMatchObject(refused);
  expect((await small.run({ x: noise([2, 1]) })).y.dims).toEqual([2, 4096]);
  expect((await other.run({ x: noise([8, 1]) })).y.dims).toEqual([8, 4096]);
  for (const session of [small, other]) await session.handler.dispose();
  expect(memory().used).toBe(used);
});

it('profiles a run, counts it, and still runs after a trim', async () => {
  const session = await expectParity(model({ inputs: feeds, nodes: [node('Exp', 'x', 'y')] }), feeds);
  const { y } = await session.run(feeds);
  vi.spyOn(findRuntime(), 'peak').mockReturnValue({ gigabytesPerSecond: 1, teraflops: {} });
  const { programsRun } = stats(session);
  const { steps } = await profile(session, feeds);
  expect(steps).toMatchObject([{ ops: 'exp', milliseconds: expect.any(Number) }]);
  expect(stats().programsRun).toBe(programsRun + 1);
  await expect(profile(session, { z: floats([1]) })).rejects.toThrow("profile: input 'x' is missing");
  trim();
  expect((await session.run(feeds)).y.data).toEqual(y.data);
});
