import { describe, expect, test, vi } from 'vitest';
import { configure } from './runtimes.js';
import { settings, settingsFrom, settingsWith } from './settings.js';
import { configureForTest, withCode } from './testing/scope.js';

describe('settings', () => {
  test('have defaults, which an empty variable leaves', () => {
    const defaults = { device: 'auto', precision: 'tf32', strict: false, eager: false, libraryPath: '' };
    expect(settingsFrom({ SINTER_DEVICE: ' ' })).toMatchObject({
      ...defaults,
      cacheDir: expect.stringMatching(/sinter$/),
    });
  });

  test('are read from variables', () => {
    const variables = {
      SINTER_DEVICE: 'CUDA:1',
      SINTER_PRECISION: ' bf16',
      SINTER_STRICT: '1',
      SINTER_EAGER: 'off',
      SINTER_CACHE_DIR: 'My Cache',
      SINTER_LIBRARY_PATH: 'a:b',
    };
    const expected = {
      device: 'cuda:1',
      precision: 'bf16',
      strict: true,
      eager: false,
      cacheDir: 'My Cache',
      libraryPath: 'a:b',
    };
    expect(settingsFrom(variables)).toMatchObject(expected);
  });

  test.each([
    ['SINTER_DEVICE', 'cuda:-1', "SINTER_DEVICE must be auto, cpu, cuda or cuda:N, not 'cuda:-1'"],
    ['SINTER_PRECISION', 'fp8', "SINTER_PRECISION must be one of tf32, fp32, fp16, bf16, not 'fp8'"],
    ['SINTER_STRICT', 'maybe', "SINTER_STRICT must be true or false, not 'maybe'"],
  ])('a bad %s is named', (variable, value, message) => {
    expect(() => settingsFrom({ [variable]: value })).toThrow(message);
  });

  test.each([
    ['SINTER_MEMORY_LIMIT', '6GB', { memoryLimit: 6e9 }],
    ['SINTER_MEMORY_LIMIT', ' 6 gib ', { memoryLimit: 6 * 2 ** 30 }],
    ['SINTER_MEMORY_LIMIT', '80 %', { memoryLimit: '80%' }],
    ['SINTER_WORKSPACE_LIMIT', '0', { workspaceLimit: 0 }],
    ['SINTER_ALLOCATION', 'At Once', { allocation: 'at-once' }],
    ['SINTER_ALGORITHM', 'NO_WORKSPACE', { algorithm: 'no-workspace' }],
    ['SINTER_DEVICE', ' Cuda : 1\r', { device: 'cuda:1' }],
    ['SINTER_CUDNN', 'No', { cudnn: false }],
    [
      'SINTER_ALGORITHM',
      'Forward: cuDNN eng1; filter gradient = Heuristic;',
      { algorithm: { forward: 'cuDNN eng1', filterGradient: 'heuristic' } },
    ],
  ])('%s may be %j', (variable, value, expected) => {
    expect(settingsFrom({ [variable]: value })).toMatchObject(expected);
  });

  test.each([
    [{ memorylimit: '1GB' }, /no setting 'memorylimit'; the settings are .*memoryLimit/],
    ...['0', '101%', '1,5 GB', '0.8', -1].map((memoryLimit) => [{ memoryLimit }, /such as '6GB', '6 GiB' or '80%'/]),
    [{ algorithm: 'fast' }, /one of fastest, heuristic, no-workspace, or an engine's name/],
    [{ algorithm: { backward: 'cuDNN' } }, /forward, dataGradient, filterGradient, not { backward: 'cuDNN' }/],
    [{ allocation: 'eager' }, /one of first-use, at-once/],
  ])('%j gets a list of what is right', (changes, message) => {
    expect(() => settingsWith(changes)).toThrow(message);
  });

  test('a misspelt variable gets a warning that lists the right ones', () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    settingsFrom({ SINTER_PRECISION: 'fp16', SINTER_JOB: 'a', PATH: '' });
    settingsFrom({ SINTER_PRECISON: 'fp16', sinter_device: 'cpu' });
    const message = expect.stringMatching(/SINTER_PRECISON or sinter_device; .* SINTER_DEVICE, SINTER_PRECISION/);
    expect(warn.mock.calls).toEqual([[message, { code: 'SINTER_UNKNOWN_VARIABLE' }]]);
    warn.mockRestore();
  });

  test('a bad change changes nothing', () => {
    const before = settings();
    for (const bad of [{ precison: 'fp16' }, { toString: 1 }, { cacheDir: 3 }, { device: null }]) {
      expect(() => configure({ strict: !before.strict, ...bad })).toThrow(withCode('INVALID_SETTING'));
    }
    expect(settings()).toEqual(before);
  });

  test('only `configure` stores them, and it gives a copy', () => {
    configureForTest({ precision: 'fp16' });
    expect(settingsWith({ precision: 'bf16', strict: undefined })).toEqual({ ...settings(), precision: 'bf16' });
    configure().precision = 'fp32';
    expect(settings().precision).toBe('fp16');
  });
});
