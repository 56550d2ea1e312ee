import { afterEach, expect, test, vi } from 'vitest';
import * as sn from './index.js';

afterEach(() => {
  vi.restoreAllMocks();
  sn.configure({ debug: false });
});

/** The titles of what is printed while a new graph is compiled. */
function titlesUnder(debug, activation) {
  const [x, w] = [sn.tensor(new Float32Array(512), [8, 64]), sn.tensor(new Float32Array(1024), [64, 16])];
  sn.configure({ debug });
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  sn.compile((a, b) => activation(a.matmul(b).relu()))(x, w).dataSync();
  const titles = write.mock.calls.map(([text]) => text.split('\n')[0]);
  write.mockRestore();
  return titles;
}

test('each topic prints its own results, and passes that change nothing are left out', () => {
  expect(titlesUnder('programs', sn.tanh)).toEqual(['== exact program']);
  const passes = titlesUnder(['passes'], sn.sin);
  expect([passes[0], passes.at(-1)]).toEqual(['== the graph', '== after epilogues']);
  expect(passes).not.toContain('== after common-subexpressions');
  expect(titlesUnder(false, sn.cos)).toEqual([]);
});

test('a switch names all the topics, and an unknown one is refused', () => {
  expect(sn.configure({ debug: 'on' }).debug).toEqual(['passes', 'programs', 'kernels']);
  expect(() => sn.configure({ debug: 'passes,ptx' })).toThrow(/debug must be .*passes, programs, kernels/);
});
