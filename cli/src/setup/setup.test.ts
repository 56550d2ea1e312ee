import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { bestCopy, libraryFaults, ownFolder, searchPlaces } from '@sinter/cuda';
import { PLATFORMS, platform } from '@sinter/native';
import AdmZip from 'adm-zip';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { stubMachine } from '../../../packages/cuda/src/testing/stub-machine.js';
import { emptyFolder, sinter, start } from '../testing/command.js';
import { setup } from './setup.js';
import { wheelsFor } from './wheels.js';

const LIBRARY = 'nvidia/cudnn/lib/libcudnn.so.9';
const LICENCE = 'nvidia_cudnn_cu13-9.19.0.56.dist-info/licenses/License.txt';
const INSTALLED = 'nvidia-cudnn-cu13-9.19.0.56';

function zipOf(files) {
  const zip = new AdmZip();
  for (const [name, contents] of Object.entries(files)) zip.addFile(name, Buffer.from(contents));
  return zip.toBuffer();
}

const WHEEL = zipOf({ [LIBRARY]: 'code', [LICENCE]: 'terms', 'nvidia/cudnn/include/cudnn.h': 'header' });
const FILE = 'nvidia_cudnn_cu13-9.19.0.56-py3-none-any.whl';

function install(options = {}, bytes = WHEEL) {
  const pin = { file: FILE, bytes: bytes.length, sha256: createHash('sha256').update(bytes).digest('hex') };
  return setup({ cuda: '13', ...options }, { 13: [pin] });
}

/** An index on loopback. `send` answers for the file itself. */
async function serve({ send = (response) => response.end(WHEEL), link = `../../files/${FILE}`, json = false } = {}) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push({ path: request.url, authorization: request.headers.authorization });
    if (request.url.startsWith('/files/')) return send(response);
    if (!request.url.startsWith('/simple/')) return response.writeHead(404).end();
    if (!json) return response.end(`<a href="other.whl">other</a><a href="${link}?a=1&amp;b=2#sha256=0">${FILE}</a>`);
    response.setHeader('content-type', 'application/vnd.pypi.simple.v1+json');
    return response.end(JSON.stringify({ files: [{ url: link }] }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${server.address().port}`;
  return { origin, indexUrl: `${origin}/simple`, requests };
}

let printed;
beforeEach(() => {
  for (const name of Object.keys(process.env)) if (/^PIP_|_proxy$/i.test(name)) vi.stubEnv(name, undefined);
  vi.stubEnv('XDG_DATA_HOME', emptyFolder());
  printed = '';
  vi.spyOn(process.stderr, 'write').mockImplementation((text) => {
    printed += text;
    return true;
  });
});
afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

test.each([{ json: true }, { json: false }])('it fetches what the search then finds (%j)', async (form) => {
  const { indexUrl, requests } = await serve(form);
  vi.stubEnv('PIP_INDEX_URL', indexUrl);
  expect((await install()).data.wheels).toMatchObject([{ name: 'nvidia-cudnn-cu13', status: 'fetched' }]);
  expect(requests.map(({ path }) => path)).toEqual([
    '/simple/nvidia-cudnn-cu13/',
    `/files/${FILE}${form.json ? '' : '?a=1&b=2'}`,
  ]);
  expect(printed).toMatch(/NVIDIA's licences.*100%/s);
  const folder = join(ownFolder(), INSTALLED);
  expect(
    readdirSync(folder, { recursive: true })
      .filter((name) => /\.(9|txt|h)$/.test(name))
      .sort(),
  ).toEqual([LIBRARY, LICENCE]);
  const places = searchPlaces('').filter(({ source }) => source === 'sinter setup');
  expect([13, 12].map((cuda) => bestCopy(places, 'cudnn', cuda))).toEqual([join(folder, LIBRARY), undefined]);
});

test('it keeps what is whole, mends what is not, and removes the version that it replaces', async () => {
  const { indexUrl, requests } = await serve();
  for (const name of ['nvidia-cudnn-cu13-9.1.0.70', 'nvidia-cudnn-cu12-9.1.0.70']) {
    mkdirSync(join(ownFolder(), name), { recursive: true });
  }
  await Promise.all([install({ indexUrl }), install({ indexUrl })]);
  expect(readdirSync(ownFolder()).sort()).toEqual(['nvidia-cudnn-cu12-9.1.0.70', INSTALLED]);
  requests.length = 0;
  expect([(await install({ indexUrl })).data.wheels[0].status, requests]).toEqual(['present', []]);
  const library = join(ownFolder(), INSTALLED, LIBRARY);
  writeFileSync(library, 'co');
  await install({ indexUrl });
  expect(readFileSync(library, 'utf8')).toBe('code');
});

test.each([
  [/SHA-256/, { send: (response) => response.end(Buffer.from(WHEEL).fill(0, 40, 41)) }],
  [/ended after 10 of/, { send: (response) => response.end(WHEEL.subarray(0, 10)) }],
  [/longer than/, { send: (response) => response.end(Buffer.concat([WHEEL, WHEEL])) }],
  [/status 403/, { send: (response) => response.writeHead(403).end() }],
  [/does not list/, { link: 'another.whl' }],
])('a bad download leaves nothing behind, and says %s', async (message, behaviour) => {
  const { indexUrl } = await serve(behaviour);
  await expect(install({ indexUrl })).rejects.toMatchObject({
    code: 'DOWNLOAD',
    message: expect.stringMatching(message),
  });
  expect(readdirSync(ownFolder())).toEqual([]);
});

test('a dropped connection is tried again, and then the next index', async () => {
  const broken = await serve({ send: (response) => response.destroy() });
  vi.stubEnv('PIP_EXTRA_INDEX_URL', ` ${(await serve()).indexUrl}/ `);
  expect((await install({ indexUrl: broken.indexUrl })).data.ok).toBe(true);
  expect(broken.requests.filter(({ path }) => path.startsWith('/files/'))).toHaveLength(3);
});

test("an index's password is sent to it alone, and never shown", async () => {
  const files = await serve({ send: (response) => response.writeHead(404).end() });
  const index = await serve({ link: `${files.origin}/files/${FILE}` });
  const error = await install({ indexUrl: index.indexUrl.replace('//', '//me:p%40ss@') }).catch((thrown) => thrown);
  expect(index.requests[0].authorization).toBe(`Basic ${btoa('me:p@ss')}`);
  expect(files.requests).toMatchObject([{ authorization: undefined }]);
  expect(error.message + printed).toMatch(/status 404/);
  expect(error.message + printed).not.toMatch(/p(%40|@)ss/);
});

test('a name that leaves the folder is refused', async () => {
  const bytes = Buffer.from(zipOf({ 'up/up/outside': 'x' }).toString('latin1').replaceAll('up/', '../'), 'latin1');
  const { indexUrl } = await serve({ send: (response) => response.end(bytes) });
  await expect(install({ indexUrl }, bytes)).rejects.toThrow(/invalid relative path/);
  expect(readdirSync(ownFolder())).toEqual([]);
});

test('an interrupted download leaves nothing behind', async () => {
  const send = (response) => response.write('part', () => running.child.kill('SIGINT'));
  const { indexUrl } = await serve({ send, link: `/files/${wheelsFor(platform())[13][0].file}` });
  const running = start(['setup', '--cuda', '13', '--index-url', indexUrl]);
  expect(await running.result).toMatchObject({ status: 1, stderr: expect.stringMatching(/interrupted/) });
  expect(readdirSync(ownFolder())).toEqual([]);
});

test('the wheels suit the driver, with NCCL only when it is asked for', async () => {
  const names = async (driver, ...options) => {
    const { json } = await sinter(['setup', '--dry-run', '--json', ...options], {
      ...stubMachine(),
      STUB_DRIVER: driver,
    });
    return json.wheels.map(({ name }) => name.replace('nvidia-', '')).join(' ');
  };
  expect(await names('12040')).toBe('cuda-runtime-cu12 cuda-nvrtc-cu12 cublas-cu12 cudnn-cu12');
  expect(await names('13010', '--nccl')).toBe('cuda-runtime cuda-nvrtc cublas cudnn-cu13 nccl-cu13');
});

test.each(Object.keys(PLATFORMS))('%s has a wheel for each library, and none with a known fault', (name) => {
  const { majors } = PLATFORMS[name];
  for (const [cuda, wheels] of Object.entries(wheelsFor(PLATFORMS[name]))) {
    const libraries = wheels.map(({ file }) => /runtime|nvrtc|cublas|cudnn|nccl/.exec(file)[0]);
    const wanted = ['runtime', 'nvrtc', 'cublas', 'cudnn', ...(name.startsWith('linux') ? ['nccl'] : [])];
    expect(libraries).toEqual(majors.includes(Number(cuda)) ? wanted : []);
    const [cublasLt, cudnn] = wheels.slice(2).map(({ file }) => {
      const [major, minor, patch] = file.split('-')[1].split('.').map(Number);
      return 10000 * major + 100 * minor + patch;
    });
    const gpus = [75, 86, 90, 100, 110, 120].map((architecture) => ({ architecture }));
    expect(libraryFaults(gpus, { cublasLt, cudnn }, [])).toEqual({ nvrtc: [], cublasLt: [], cudnn: [] });
  }
});

test("a Windows wheel's libraries are unpacked, and its others are not", async () => {
  const kept = [
    'cu13/bin/x86_64/nvrtc-builtins64_130.dll',
    'cu13/bin/x86_64/nvrtc64_130_0.dll',
    'cudnn/bin/cudnn64_9.dll',
  ];
  const names = [...kept, 'cu13/bin/x86_64/nvrtc64_130_0.alt.dll', 'cu13/bin/x86_64/cublas64_13.dll'];
  const bytes = zipOf(Object.fromEntries(names.map((name) => [`nvidia/${name}`, 'code'])));
  await install({ indexUrl: (await serve({ send: (response) => response.end(bytes) })).indexUrl }, bytes);
  const files = readdirSync(join(ownFolder(), INSTALLED, 'nvidia'), { recursive: true });
  expect(files.filter((name) => name.endsWith('.dll')).sort()).toEqual(kept);
});
