import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { bytesOf } from '@sinter/core';
import { expect, it, onTestFinished } from 'vitest';
import { longs, model, node, noise, tensor } from './testing/models.js';
import { expectParity, onSinter } from './testing/sessions.js';

const branch = (...nodes) => ({ nodes, outputs: nodes.at(-1).output });
const choice = (output, yes, no) => node('If', 'which', output, { then_branch: yes, else_branch: no });
const FEEDS = [1, 0].map((which) => ({ x: noise([40, 50]), which: tensor('bool', [which], []) }));

/** A model whose branches, one of them nested, read a weight and a shape that lie in a file. */
function saved(place = {}) {
  const root = mkdtempSync(join(tmpdir(), 'sinter-external-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const folder = join(root, 'model');
  mkdirSync(folder);
  const data = Buffer.concat([Buffer.alloc(64), bytesOf(noise([40, 50]).data), bytesOf(longs([1, 1]).data)]);
  for (const each of [root, folder]) writeFileSync(join(each, 'm.onnx_data'), data);
  const externalFile = 'm.onnx_data';
  const constants = {
    w: { type: 'float32', dims: [40, 50], externalFile, range: { offset: '64', length: '8000' }, ...place },
    one: { type: 'int64', dims: [], externalFile, range: { offset: '8064' } },
  };
  const inner = choice('c', branch(node('Add', ['x', 'w'], 'a')), branch(node('Neg', 'w', 'b')));
  const other = branch(node('Mul', ['x', 'w'], 'd'), node('CumSum', ['d', 'one'], 'e'));
  const path = join(folder, 'm.onnx');
  writeFileSync(path, model({ inputs: FEEDS[0], constants, nodes: [choice('y', branch(inner), other)] }));
  return { folder, path, data };
}

it("lets a branch read the outer graph's constants from an external file", async () => {
  const { folder, path, data } = saved();
  await expectParity(path, FEEDS);
  const [bytes, strict] = [readFileSync(path), { strict: true }];
  const extra = { session: { model_external_initializers_file_folder_path: folder } };
  await expectParity(bytes, FEEDS, strict, { extra });
  await expectParity(bytes, FEEDS, strict, { externalData: [{ path: 'm.onnx_data', data }] });
});

it.for([
  [{ externalFile: '../m.onnx_data' }, /outside the model's folder|escapes/],
  [{ externalFile: 'none' }, /none/],
  [{ range: { offset: '4096', length: '8000' } }, /ends before byte 12096|out of bounds/],
])('rejects a constant at %o', ([place, message]) => expect(onSinter(saved(place).path)).rejects.toThrow(message));
