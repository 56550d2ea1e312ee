// Installs the tarballs in empty folders outside the checkout, as users do. The hosts are large, so they are linked.

import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { floats, model, node } from '../integrations/onnxruntime/src/testing/models.js';
import { npmProgram, ROOT } from './setup/commands.mjs';
import { pack } from './setup/pack.mjs';

const TFJS = ['@tensorflow/tfjs', '@tensorflow/tfjs-backend-cpu', '@tensorflow/tfjs-core'];
const HOSTS = { tensor: [], tfjs: TFJS, onnxruntime: ['onnxruntime-node'] };
const FRONTENDS = Object.keys(HOSTS);
const VALUES = [11, 14, 20, 23];
const ON_SINTER = { tensor: process.env.SINTER_DEVICE.split(':')[0], tfjs: 'sinter', onnxruntime: 'sinter' };
const MODEL = model({
  inputs: { x: { type: 'float32', dims: [1, 1, 3, 3] } },
  constants: { w: floats([1, 0, 0, 2], [1, 1, 2, 2]) },
  nodes: [node('Conv', ['x', 'w'], 'y')],
});

/** `npm test` would hand the checkout's settings on, its `ignore-scripts` among them. */
const VARIABLES = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^npm_|^NODE_PATH$/.test(name)));
const hasNpm = spawnSync('npm', ['--version']).status === 0;

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'sinter packages '));
afterAll(() => fs.rmSync(scratch, { recursive: true, force: true }));

let packed;
const packageOf = (name) => packed.find((each) => each.name === name);
const manifestOf = (name) => JSON.parse(execFileSync('tar', ['-xOf', packageOf(name).tarball, 'package/package.json']));

/** The packages that `name` needs, itself included. */
function closureOf(name, found = new Set()) {
  if (found.has(name)) return found;
  found.add(name);
  if (packageOf(name)) for (const each of Object.keys(manifestOf(name).dependencies ?? {})) closureOf(each, found);
  return found;
}

class Project {
  folder = fs.mkdtempSync(path.join(scratch, 'project-'));

  constructor() {
    fs.writeFileSync(this.path('package.json'), '{}');
    fs.writeFileSync(this.path('model.onnx'), MODEL);
    fs.cpSync(path.join(ROOT, 'scripts/testing'), this.folder, { recursive: true });
  }

  /** Offline, so a package that brought a host with it would fail. */
  npm(...args) {
    const { status, stderr } = this.run('npm', [
      ...args,
      '--offline',
      '--no-audit',
      '--cache',
      path.join(scratch, 'npm'),
    ]);
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
    return this;
  }

  /** Takes `name` from another project, with only the packages that it declares. */
  take(name, from) {
    for (const each of closureOf(name)) {
      fs.cpSync(from.path('node_modules', each), this.path('node_modules', each), { recursive: true });
    }
    return this;
  }

  path(...parts) {
    return path.join(this.folder, ...parts);
  }

  link(names) {
    for (const name of names) {
      fs.mkdirSync(path.dirname(this.path('node_modules', name)), { recursive: true });
      fs.symlinkSync(path.join(ROOT, 'node_modules', name), this.path('node_modules', name));
    }
    return this;
  }

  run(program, args, variables = {}) {
    const options = { cwd: this.folder, env: { ...VARIABLES, ...variables }, encoding: 'utf8' };
    const { status, stdout, stderr } = spawnSync(program, args, options);
    return { status, stdout, stderr };
  }

  sinter(...args) {
    return this.run(this.path('node_modules/.bin/sinter'), args);
  }

  use(args, variables) {
    const { status, stdout, stderr } = this.run(process.execPath, ['user.mjs', ...args], variables);
    return { stderr, ...(status === 0 && JSON.parse(stdout)) };
  }
}

const failure = (message) => ({ status: 1, stderr: expect.stringMatching(message) });

describe.runIf(hasNpm)('the tarballs', () => {
  beforeAll(() => {
    packed = pack(scratch);
  });

  test('hold built code, the addons and the licence, and run no script', () => {
    for (const { name, files } of packed) {
      expect(files, name).toContain('LICENSE');
      const own = files.filter((file) => !/^node_modules\/(?!@sinter)/.test(file));
      expect(own.filter((file) => /(^|\/)(src|testing)\/|\.test\.|binding\.gyp/.test(file))).toEqual([]);
      expect(Object.keys(manifestOf(name).scripts ?? {}).filter((script) => script !== 'build')).toEqual([]);
    }
    const addons = packageOf('@sinter/native').files.filter((file) => file.endsWith('.node'));
    expect(addons).toEqual(['build/Release/sinter_cuda.node', 'build/Release/sinter_ort.node']);
    expect(packageOf('sinter').files.filter((file) => /node_modules\/(@tensorflow|onnx|sharp)/.test(file))).toEqual([]);
  });

  describe('@sinter/*', () => {
    let all;
    beforeAll(() => {
      const own = packed.filter(({ name }) => name.startsWith('@sinter/')).map(({ tarball }) => tarball);
      const others = [...closureOf('@sinter/cli')].filter((name) => !packageOf(name));
      const folders = others.map((name) => path.join(ROOT, 'node_modules', name));
      all = new Project().npm('install', '--ignore-scripts', ...own, ...folders);
    });

    test.each(FRONTENDS)('%s runs with its own host alone', (frontend) => {
      const project = new Project().take(`@sinter/${frontend}`, all).link(HOSTS[frontend]);
      expect(project.use([frontend, 'require', '@sinter'])).toMatchObject({
        values: VALUES,
        device: ON_SINTER[frontend],
      });
    });

    test('the command runs with no host, and says which package a model needs', () => {
      expect(all.sinter('bench', 'model.onnx')).toMatchObject(failure(/Run `npm install onnxruntime-node`/));
      fs.rmSync(all.path('node_modules/@sinter/onnxruntime'), { recursive: true });
      all.link(HOSTS.onnxruntime);
      expect(all.sinter('bench', 'model.onnx')).toMatchObject(failure(/needs @sinter\/onnxruntime/));
    });
  });

  describe('sinter', () => {
    let project;
    beforeAll(() => {
      project = new Project().npm('install', packageOf('sinter').tarball).npm('ci', '--dry-run');
      expect(fs.readdirSync(project.path('node_modules')).filter((name) => name[0] !== '.')).toEqual(['sinter']);
      project.link([...Object.values(HOSTS).flat(), '@types/node']);
    });

    test.each(FRONTENDS)('imports %s', (frontend) => {
      expect(project.use([frontend, 'import', 'sinter'])).toMatchObject({
        values: VALUES,
        device: ON_SINTER[frontend],
      });
    });

    test.each([
      ['tensor', 'darwin-arm64'],
      ['tfjs', 'win32-arm64'],
      ['onnxruntime', 'linux-ppc64'],
    ])('takes %s to the CPU on %s, with one warning', (frontend, platform) => {
      const result = project.use([frontend, 'require', 'sinter', platform], { SINTER_DEVICE: 'auto' });
      expect(result).toMatchObject({ values: VALUES, device: 'cpu' });
      expect(result.stderr.match(/\[SINTER_.*/g)).toEqual([expect.stringContaining(platform.replace('-', ' on '))]);
    });

    test('has the command', () => {
      const { status, stdout } = project.sinter('bench', 'model.onnx', '--runs', '1');
      expect([status, stdout]).toEqual([0, expect.stringMatching(/parity +ok/)]);
    });

    test('has types', () => {
      const args = [
        '--noEmit',
        '--strict',
        '--module',
        'nodenext',
        '--target',
        'es2022',
        '--types',
        'node',
        'user.mts',
      ];
      const errors = project.run(npmProgram('tsc'), args).stdout.match(/^\S.*/gm) ?? [];
      // The hosts' own declarations have errors, which users pass over with skipLibCheck.
      expect(errors.filter((error) => !/^\.\.\/.*node_modules\//.test(error))).toEqual([]);
    });

    test('says when it is not built', () => {
      const installed = project.path('node_modules/sinter');
      fs.rmSync(path.join(installed, 'node_modules/@sinter/native/build'), { recursive: true });
      expect(project.sinter('doctor')).toMatchObject({
        status: 1,
        stdout: expect.stringMatching(/addon is not built/),
      });
      for (const name of fs.readdirSync(path.join(installed, 'node_modules/@sinter'))) {
        fs.rmSync(path.join(installed, 'node_modules/@sinter', name, 'dist'), { recursive: true });
      }
      fs.rmSync(path.join(installed, 'dist'), { recursive: true });
      expect(project.sinter('doctor')).toMatchObject(failure(/Sinter is not built/));
      for (const style of ['import', 'require']) {
        expect(project.use(['tensor', style, 'sinter']).stderr).toMatch(/Sinter is not built/);
      }
    });
  });
});
