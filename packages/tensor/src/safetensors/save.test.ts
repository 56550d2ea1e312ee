import { spawnSync } from 'node:child_process';
import {
  chmodSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import * as sn from '../index.js';
import { list } from '../testing/values.js';
import { scratchFolder } from './testing/folder.js';

const described = (tensors) => Object.entries(tensors).map(([name, x]) => [name, x.dtype, x.shape, list(x)]);

test('the bytes are as the format gives them', async () => {
  const path = join(scratchFolder(), 'a.safetensors');
  const tensors = { flag: sn.tensor([true]), x: sn.transpose(sn.tensor([[1], [-2]], { dtype: 'bfloat16' })) };
  await sn.saveSafetensors(pathToFileURL(path), tensors, { metadata: { é: '"' } });
  const header =
    '{"__metadata__":{"format":"pt","é":"\\""},"x":{"dtype":"BF16","shape":[1,2],"data_offsets":[0,4]},' +
    '"flag":{"dtype":"BOOL","shape":[1],"data_offsets":[4,5]}}     ';
  const [length, data] = [Buffer.from([160, 0, 0, 0, 0, 0, 0, 0]), Buffer.from([0x80, 0x3f, 0, 0xc0, 1])];
  expect(readFileSync(path)).toEqual(Buffer.concat([length, Buffer.from(header), data]));
});

test('every dtype, odd names, scalars and empty tensors come back', async () => {
  const path = join(scratchFolder(), 'a.safetensors');
  const dtypes = ['bool', 'int8', 'uint8', 'int16', 'uint16', 'int32', 'uint32', 'int64', 'uint64'];
  const tensors = Object.fromEntries([
    ...[...dtypes, 'float16', 'bfloat16', 'float32', 'float64'].map((dtype) => [
      dtype,
      sn.tensor([1, 0, 1], { dtype }),
    ]),
    ['__proto__', sn.tensor(Number.NaN)],
    ['半 "\n', sn.zeros([0, 3])],
    ['', sn.ones([3000])],
  ]);
  await sn.saveSafetensors(path, tensors);
  expect(described(await sn.loadSafetensors(path)).sort()).toEqual(described(tensors).sort());
});

test('it saves what was there at the call, and of two saves the later wins', async () => {
  const folder = scratchFolder();
  const w = sn.variable(sn.zeros([200_000]));
  const step = sn.compile(() => w.assign(sn.add(w, 1)));
  step();
  const [first, second] = ['first', 'second'].map((name) => join(folder, name));
  const saves = [sn.saveSafetensors(first, { w }), sn.saveSafetensors(second, { w })];
  saves.push(sn.saveSafetensors(second, { w: sn.tensor([7]) }));
  step();
  w.dispose();
  await Promise.all(saves);
  expect([list((await sn.loadSafetensors(first)).w)[0], list((await sn.loadSafetensors(second)).w)]).toEqual([1, [7]]);
});

test('a failed save leaves only the old file, and a good one keeps links and permissions', async () => {
  const folder = scratchFolder();
  const [path, link] = [join(folder, 'old'), join(folder, 'link')];
  writeFileSync(path, 'old', { mode: 0o600 });
  symlinkSync(path, link);
  const x = sn.ones([2]);
  const poisoned = sn.take(x, sn.cast(sn.tensor([5]), 'int32'));
  for (const [args, message] of [
    [[link, { x, poisoned }], 'out of range'],
    [[link, { x: 1 }], 'saveSafetensors: "x": it takes a tensor, not a number'],
    [[link, new sn.nn.Linear(1, 1)], 'a plain object of tensors by name, not a Linear'],
    [[link, { __metadata__: x }], 'keeps the name __metadata__'],
    [[link, { '\ud800': x }], 'not valid Unicode'],
    [[link, { x }, { metadata: { epoch: 3 } }], 'metadata must be strings'],
    [[folder, { x }], 'it is a folder'],
    [[join(folder, 'none', 'a'), { x }], 'no such file or directory'],
    [[{ x }, link], 'it takes a path first'],
  ]) {
    await expect(sn.saveSafetensors(...args)).rejects.toThrow(message);
  }
  expect([readFileSync(path, 'utf8'), readdirSync(folder).sort()]).toEqual(['old', ['link', 'old']]);
  await sn.saveSafetensors(link, { x });
  expect(list((await sn.loadSafetensors(path)).x)).toEqual([1, 1]);
  expect([lstatSync(link).isSymbolicLink(), statSync(path).mode & 0o777]).toEqual([true, 0o600]);
});

test('a mode that the umask would narrow is kept', async () => {
  const path = join(scratchFolder(), 'shared');
  writeFileSync(path, 'old');
  for (const mode of [0o664, 0o666]) {
    chmodSync(path, mode);
    await sn.saveSafetensors(path, {});
    expect(statSync(path).mode & 0o777).toBe(mode);
  }
});

test('links are followed to a file that is not there yet, but not round a loop', async () => {
  const folder = scratchFolder();
  mkdirSync(join(folder, 'runs/first'), { recursive: true });
  const links = { latest: 'run/link', run: 'runs/first', 'runs/first/link': '../target', loop: 'loop' };
  for (const [link, target] of Object.entries(links)) symlinkSync(target, join(folder, link));
  await sn.saveSafetensors(join(folder, 'latest'), { x: sn.ones([1]) });
  expect(list((await sn.loadSafetensors(join(folder, 'runs/target'))).x)).toEqual([1]);
  await expect(sn.saveSafetensors(join(folder, 'loop'), {})).rejects.toThrow('ELOOP');
  expect(Object.keys(links).filter((link) => !lstatSync(join(folder, link)).isSymbolicLink())).toEqual([]);
});

test('the draft of a save that was killed is cleared by the next', async () => {
  const folder = scratchFolder();
  const script = `import * as sn from '@sinter/tensor';
    const x = sn.ones([4]);
    x.own.runtime.readAsync = () => process.kill(process.pid, 'SIGKILL');
    await sn.saveSafetensors(process.argv[1], { x });`;
  spawnSync(process.execPath, ['--input-type=module', '--eval', script, join(folder, 'first')]);
  expect(readdirSync(folder)).toEqual([expect.stringMatching(/\.tmp$/)]);
  await sn.saveSafetensors(join(folder, 'second'), {});
  expect(readdirSync(folder)).toEqual(['second']);
});
