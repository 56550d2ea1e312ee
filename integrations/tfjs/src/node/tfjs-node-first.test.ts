import { test } from 'vitest';
import { expectSinterInCharge, loadTfjsNodeStandIn } from './testing/tfjs-node.js';

test('Sinter takes over from a tfjs-node that was loaded before it', async () => {
  const used = loadTfjsNodeStandIn();
  await import('./index.js');
  await expectSinterInCharge(used);
});
