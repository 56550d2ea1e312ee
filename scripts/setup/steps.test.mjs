import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { expect, it, onTestFinished, vi } from 'vitest';
import { makeFolder, updateFolder } from './steps.mjs';

function scratch() {
  const parent = fs.mkdtempSync(path.join(os.tmpdir(), 'sinter-'));
  onTestFinished(() => fs.rmSync(parent, { recursive: true }));
  return path.join(parent, 'made');
}

const writes = (name) => vi.fn((target) => fs.writeFileSync(path.join(target, name), ''));
const contentsOf = (folder) => fs.readdirSync(folder).filter((name) => !name.startsWith('.'));

function interrupt() {
  throw new Error('interrupted');
}

it('makes a folder again only when its inputs change', () => {
  const [folder, fill] = [scratch(), writes('old')];
  makeFolder(folder, 1, fill);
  makeFolder(folder, 1, fill);
  expect(fill).toHaveBeenCalledOnce();
  makeFolder(folder, 2, writes('new'));
  expect(contentsOf(folder)).toEqual(['new']);
});

it('keeps the old folder, and nothing else, when making the new one fails', () => {
  const folder = scratch();
  makeFolder(folder, 1, writes('old'));
  expect(() => makeFolder(folder, 2, (target) => interrupt(writes('half')(target)))).toThrow('interrupted');
  expect(contentsOf(folder)).toEqual(['old']);
  expect(contentsOf(path.dirname(folder))).toEqual(['made']);
});

it('repeats an update in place after one that failed, even for the earlier inputs', () => {
  const folder = scratch();
  const update = vi.fn(() => fs.mkdirSync(folder, { recursive: true }));
  updateFolder(folder, 1, update);
  expect(() => updateFolder(folder, 2, interrupt)).toThrow('interrupted');
  updateFolder(folder, 1, update);
  updateFolder(folder, 1, update);
  expect(update).toHaveBeenCalledTimes(2);
});
