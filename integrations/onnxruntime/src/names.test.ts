import { readdirSync } from 'node:fs';
import { complete } from '@sinter/core';
import { findRuntime } from '@sinter/runtime';
import { expect, it, vi } from 'vitest';
import { emptyFolder, hostDevice } from '../../../packages/cuda/src/testing/devices.js';
import { warmup } from './index.js';
import { model, node, noise } from './testing/models.js';
import { expectParity } from './testing/sessions.js';

const named = (part) => `../${part}_MARK */ "\n#error \${1}`;

it("keeps a model's names out of kernel source and the cache's paths", async () => {
  const [x, w, product, y] = ['x', 'w', 'product', 'y'].map(named);
  const nodes = [node('MatMul', [x, w], product), node('Softmax', product, y)];
  const graph = model({
    inputs: { [x]: { type: 'float32', dims: [named('rows'), 40] } },
    outputs: [y],
    constants: { [w]: noise([40, 40]) },
    nodes: nodes.map((each, i) => ({ ...each, name: named(i) })),
  });
  const spies = ['load', 'loadGeneral'].map((name) => vi.spyOn(findRuntime().device, name));
  const session = await expectParity(graph, { [x]: noise([40, 40]) });
  await warmup(session, { [x]: [40, 40] });
  const [exact, general] = spies.map((spy) => [...spy.mock.calls]);
  vi.restoreAllMocks();
  expect(session.inputNames).toEqual([x]);
  expect([exact.length, general.length]).not.toContain(0);
  expect(JSON.stringify(exact)).not.toContain('MARK');

  const cacheDir = emptyFolder();
  const device = hostDevice({ cacheDir });
  const compile = vi.spyOn(device.context.gpu.addon, 'compile');
  for (const [program] of exact) complete(complete(device.load(program)).optimise());
  for (const [program, example] of general) complete(device.loadGeneral(program, example));
  expect(compile).toHaveBeenCalled();
  expect(JSON.stringify(compile.mock.calls)).not.toContain('MARK');
  const paths = readdirSync(cacheDir, { recursive: true }).map((path) => path.replace(/[0-9a-f]{64}$/, 'digest'));
  expect(new Set(paths)).toEqual(new Set(['kernels', 'kernels/digest', 'tuning', 'tuning/digest']));
});
