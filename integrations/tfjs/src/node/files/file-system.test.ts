import { spawnSync } from 'node:child_process';
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import { draftIn, writerTag } from '@sinter/runtime';
import * as tf from '@tensorflow/tfjs';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { scratchFolder, smallModel } from '../testing/models.js';
import { fileSystem, registerFileScheme } from './file-system.js';

const disk = vi.hoisted(() => ({ before: undefined }));

vi.mock('node:fs/promises', async (original) => {
  const real = await original();
  const watched = ['open', 'link', 'copyFile', 'rename', 'rm'].map((name) => [
    name,
    async (...given) => {
      await disk.before?.(name);
      return real[name](...given);
    },
  ]);
  return { ...real, ...Object.fromEntries(watched) };
});

registerFileScheme();
afterEach(() => {
  disk.before = undefined;
  vi.restoreAllMocks();
});

const kernelAt = async (url) => [...(await tf.loadLayersModel(url)).getWeights()[0].dataSync()];

describe('paths', () => {
  test.each(['my model', 'modèle #1?', '95% done', 'new/deep/folder'])('%s, as written and as a URL', async (name) => {
    const folder = join(scratchFolder(), name);
    await smallModel(2).save(pathToFileURL(folder).href);
    expect(await kernelAt(`file://${folder}/model.json`)).toEqual([2, 2]);
    await smallModel(3).save(`file://${relative('.', folder)}`);
    expect(await kernelAt(pathToFileURL(join(folder, 'model.json')).href)).toEqual([3, 3]);
    expect(await kernelAt(fileSystem(folder))).toEqual([3, 3]);
    expect(readdirSync(folder).sort()).toEqual(['model.json', 'weights.bin']);
  });

  test('a folder that really has %20 in its name is not decoded', async () => {
    const root = scratchFolder();
    mkdirSync(join(root, 'a%20b'));
    await smallModel(2).save(`file://${root}/a%20b/model`);
    expect(readdirSync(root)).toEqual(['a%20b']);
  });

  test('other schemes are left to their handlers', () => {
    expect(tf.io.getLoadHandlers('https://example.com/model.json').map((each) => each.constructor.name)).toEqual([
      'HTTPRequest',
    ]);
  });
});

describe('saving', () => {
  test('keeps the optimiser, the metadata and the permissions', async () => {
    const folder = scratchFolder();
    const model = smallModel(1);
    model.setUserDefinedMetadata({ labels: ['é'] });
    await model.save(`file://${folder}`);
    chmodSync(join(folder, 'weights.bin'), 0o600);
    await model.save(`file://${folder}`, { includeOptimizer: true });
    const loaded = await tf.loadLayersModel(`file://${folder}/model.json`);
    expect(loaded.getUserDefinedMetadata()).toEqual({ labels: ['é'] });
    expect(loaded.optimizer.getConfig()).toEqual({ learningRate: 0.125 });
    expect(statSync(join(folder, 'weights.bin')).mode & 0o777).toBe(0o600);
  });

  test('when the disk fails at any point, a rejected save leaves the old model and any other the new one', async () => {
    vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    const outcomes = new Set();
    for (let working = 0; working < 10; working++) {
      const folder = scratchFolder();
      await smallModel(1, 2).save(`file://${folder}`);
      let calls = 0;
      disk.before = (name) => {
        if (name !== 'rm' && calls++ >= working) throw new Error('ENOSPC');
      };
      const [{ status }] = await Promise.allSettled([smallModel(5, 3).save(`file://${folder}`)]);
      disk.before = undefined;
      outcomes.add(status);
      expect(await kernelAt(`file://${folder}/model.json`)).toEqual(status === 'rejected' ? [1, 1] : [5, 5, 5]);
      if (status === 'rejected') expect(readdirSync(folder).sort()).toEqual(['model.json', 'weights.bin']);
    }
    expect(outcomes.size).toBe(2);
  });

  test('wherever the process might be killed, the folder holds one whole model', async () => {
    const folder = scratchFolder();
    await smallModel(1, 2).save(`file://${folder}`);
    const seen = new Set();
    disk.before = () => {
      const [{ paths, weights }] = JSON.parse(readFileSync(join(folder, 'model.json'), 'utf8')).weightsManifest;
      seen.add(`${weights[0].shape[0]} inputs, ${statSync(join(folder, paths[0])).size} bytes`);
    };
    await smallModel(5, 3).save(`file://${folder}`);
    expect([...seen]).toEqual(['2 inputs, 12 bytes', '3 inputs, 16 bytes']);
  });

  test('follows links, even to what is not there yet', async () => {
    const [root, store] = [scratchFolder(), scratchFolder()];
    const folder = join(root, 'latest');
    symlinkSync('run', folder);
    await smallModel(1, 2).save(`file://${folder}`);
    rmSync(join(folder, 'weights.bin'));
    symlinkSync(join(store, 'blob'), join(folder, 'weights.bin'));
    await smallModel(5, 3).save(`file://${folder}`);
    expect(await kernelAt(`file://${root}/run/model.json`)).toEqual([5, 5, 5]);
    expect([readlinkSync(join(folder, 'weights.bin')), readdirSync(store)]).toEqual([join(store, 'blob'), ['blob']]);
  });

  test('clears what a killed save left', async () => {
    const folder = scratchFolder();
    const { pid } = spawnSync('true');
    for (const path of [draftIn(folder), join(folder, `weights.${writerTag()}.bin`)]) {
      writeFileSync(path.replace(`-${process.pid}-`, `-${pid}-`), '');
    }
    await smallModel(1).save(`file://${folder}`);
    expect(readdirSync(folder).sort()).toEqual(['model.json', 'weights.bin']);
  });

  test('of saves that overlap, the last wins', async () => {
    const folder = scratchFolder();
    await Promise.all([100_000, 50, 2].map((inputs) => smallModel(inputs, inputs).save(`file://${folder}`)));
    expect(await kernelAt(`file://${folder}/model.json`)).toEqual([2, 2]);
  });

  test('refuses to replace a file by a folder', async () => {
    const file = join(scratchFolder(), 'notes');
    writeFileSync(file, 'keep');
    await expect(smallModel(1).save(`file://${file}`)).rejects.toThrow(`${file} is a file`);
    expect(readFileSync(file, 'utf8')).toBe('keep');
  });
});

describe('loading', () => {
  const floats = (length) => ({ name: 'w', shape: [length], dtype: 'float32' });

  function written(weightsManifest, files, encode = (json) => json) {
    const folder = join(scratchFolder(), 'model');
    mkdirSync(join(folder, 'parts'), { recursive: true });
    writeFileSync(join(folder, 'model.json'), encode(JSON.stringify({ modelTopology: { é: 1 }, weightsManifest })));
    for (const [name, bytes] of Object.entries(files)) writeFileSync(join(folder, name), Uint8Array.from(bytes));
    return fileSystem(join(folder, 'model.json'));
  }

  test.each([
    ['UTF-8', (json) => `\ufeff${json}`],
    ['UTF-16LE', (json) => Buffer.from(`\ufeff${json}`, 'utf16le')],
    ['UTF-16BE', (json) => Buffer.from(`\ufeff${json}`, 'utf16le').swap16()],
  ])('%s with a byte order mark', async (_, encode) => {
    expect((await written([], {}, encode).load()).modelTopology).toEqual({ é: 1 });
  });

  test('joins shards, whichever system named them', async () => {
    const manifest = [{ paths: ['parts\\a b', './é', '/c'], weights: [floats(1)] }];
    const files = { 'parts/a b': [1, 2], ['é'.normalize('NFD')]: [3], c: [4] };
    expect([...new Uint8Array((await written(manifest, files).load()).weightData)]).toEqual([1, 2, 3, 4]);
  });

  test('knows the sizes of quantised and string weights', async () => {
    const weights = [
      { ...floats(2), quantization: { dtype: 'uint8', scale: 2, min: 1 } },
      { name: 's', shape: [2], dtype: 'string' },
    ];
    const a = [3, 4, 2, 0, 0, 0, 104, 105, 1, 0, 0, 0, 33];
    const { weightData } = await written([{ paths: ['a'], weights }], { a }).load();
    const { w, s } = tf.io.decodeWeights(weightData, weights);
    expect([...w.arraySync(), ...s.arraySync()]).toEqual([7, 9, 'hi', '!']);
    await expect(written([{ paths: ['a'], weights }], { a: a.slice(0, -1) }).load()).rejects.toThrow('too short');
  });

  test.each([
    [{ a: 8, c: 4 }, /model\/b, which .* does not exist/],
    [{ a: 8, b: 3, c: 4 }, /: \S+\/b \(3 bytes\) is too short.* 20 bytes.* 15/],
    [{ a: 0, b: 8, c: 4 }, /: \S+\/a \(0 bytes\) is too short/],
    [{ a: 8, b: 8, c: 1 }, /: \S+\/c \(1 bytes\) is too short/],
  ])('names the shard at fault among %o', async (sizes, message) => {
    const files = Object.fromEntries(Object.entries(sizes).map(([name, size]) => [name, new Uint8Array(size)]));
    await expect(written([{ paths: ['a', 'b', 'c'], weights: [floats(5)] }], files).load()).rejects.toThrow(message);
  });

  test('spare bytes are an error where they would shift other weights, and a warning at the end', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    const files = { long: new Uint8Array(5), right: new Uint8Array(4) };
    const groups = (...names) => names.map((name) => ({ paths: [name], weights: [floats(1)] }));
    await expect(written(groups('long', 'right'), files).load()).rejects.toThrow('long (5 bytes) is too long');
    await written(groups('right', 'long'), files).load();
    expect(warn.mock.calls[0][0]).toContain('long (5 bytes) is too long');
  });

  test.each(['../other', '..\\other', 'parts/../../other'])('does not follow %s out of the folder', async (name) => {
    const handler = written([{ paths: [name], weights: [floats(1)] }], { '../other': [1, 2, 3, 4] });
    await expect(handler.load()).rejects.toThrow(`'${name}', which is outside its folder`);
  });

  test.each([
    ['model.json', '{"modelTopo', 'model.json is not JSON'],
    ['model.json', '[]', 'is not a TensorFlow.js model'],
    ['model.json', '{"weightsManifest":[{"paths":"a"}]}', "needs 'paths'"],
    ['model.json', '{"weightsManifest":[{"paths":[],"weights":[{"name":"w"}]}]}', 'needs a name and a shape'],
    ['saved_model.pb', '', '--input_format=tf_saved_model'],
    ['model.h5', '', '--input_format=keras '],
  ])('explains %s holding %s', async (name, contents, message) => {
    const file = join(scratchFolder(), name);
    writeFileSync(file, contents);
    await expect(tf.loadGraphModel(`file://${file}`)).rejects.toThrow(message);
  });

  test('names a path that is missing, and knows a SavedModel by its folder', async () => {
    const folder = scratchFolder();
    await expect(fileSystem(`${folder}/none`).load()).rejects.toThrow(`${folder}/none does not exist`);
    expect(existsSync(`${folder}/none`)).toBe(false);
    writeFileSync(join(folder, 'saved_model.pb'), '');
    await expect(fileSystem(folder).load()).rejects.toThrow('--input_format=tf_saved_model');
  });
});
