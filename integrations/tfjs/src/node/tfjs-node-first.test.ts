import { test } from 'vitest';
import { expectSinterInCharge, loadFakeTfjsNode } from './testing/tfjs-node.js';

test('Sinter takes over from a tfjs-node that was loaded before it', async () => {
  const used = loadFakeTfjsNode();
  await import('./index.js');
  await expectSinterInCharge(used);
});
