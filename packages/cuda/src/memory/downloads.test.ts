import { afterEach, expect, test, vi } from 'vitest';
import { AsyncDownloads } from './downloads.js';

afterEach(() => vi.restoreAllMocks());

test('polls after a short wait, and sleeps once a wait has become long', async () => {
  let [now, arrival] = [0, 0];
  vi.spyOn(performance, 'now').mockImplementation(() => now);
  const addon = {
    beginDownload: () => ({}),
    isDownloadDone: vi.fn(() => ++now >= arrival),
    finishDownload: (_, __, into) => into.fill(now >= arrival ? 7 : 9),
    wasRefusedPinning: () => false,
  };
  const sleep = vi.fn(async () => {
    now = Math.max(now, arrival);
  });
  const downloads = new AsyncDownloads({ addon }, sleep);
  const counts = [];
  for (const wait of [1, 1, 4, 1, 50, 3, 1, 1]) {
    vi.clearAllMocks();
    arrival = now + wait;
    const into = new Uint8Array(1);
    await downloads.start(0, into);
    counts.push(`${addon.isDownloadDone.mock.calls.length} ${sleep.mock.calls.length} ${into}`);
  }
  expect(counts).toEqual(['0 1 7', '1 0 7', '4 0 7', '0 1 7', '5 1 7', '0 1 7', '0 1 7', '1 0 7']);

  addon.isDownloadDone.mockImplementation(() => expect.fail('the GPU is lost'));
  await expect(downloads.start(0, new Uint8Array(1))).rejects.toThrow('the GPU is lost');
});
