import { join } from 'node:path';
import { build } from 'rolldown';
import { expect, test } from 'vitest';
import { project } from './testing/project.js';

test.each(['esm', 'cjs'])('a bundle in the format %s that holds Sinter is told to mark it external', async (format) => {
  const { folder, run } = project({
    'app.mjs': `import 'sinter/register'; import * as sn from 'sinter'; console.log(JSON.stringify(sn.add(1, 2).dataSync()[0]));`,
  });
  const file = join(folder, format === 'esm' ? 'bundle.mjs' : 'bundle.cjs');
  await build({ input: join(folder, 'app.mjs'), platform: 'node', output: { file, format }, logLevel: 'silent' });
  const { result, warnings, stderr } = run([file], { SINTER_DEVICE: 'auto' });
  expect([result, warnings]).toEqual([3, ['SINTER_BUNDLED', 'SINTER_NO_GPU']]);
  expect(stderr.match(/--external:sinter.*serverExternalPackages/g)).toHaveLength(2);
});
