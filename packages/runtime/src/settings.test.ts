import { describe, expect, test } from 'vitest';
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
