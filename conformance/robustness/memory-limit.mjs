// ResNet-50 under a limit of 1 GB on each frontend: what fits runs, what does not throws, and the next job works.
// The reference device gets a small model, and 1 MB.
//
//   node conformance/robustness/memory-limit.mjs [--frontends tensor,tfjs,onnxruntime]

import { rejects } from 'node:assert/strict';
import { configure, memory, resetPeakMemory, trim } from '@sinter/tensor';
import { RESNET_50 } from '../dist/models/resnet.js';
import { seededModel } from '../dist/models/seeded.js';
import { checkAgreement, FRONTENDS, ON_REFERENCE, openClassifier, smallModel } from './classifiers.mjs';
import { judge, MIB, optionsFrom } from './options.mjs';

const [LIMIT, TOO_MANY] = ON_REFERENCE ? [1e6, 1280] : [1e9, 128];
const model = ON_REFERENCE ? smallModel() : seededModel(RESNET_50);

for (const frontend of optionsFrom({ frontends: FRONTENDS.join() }).frontends.split(',')) {
  configure({ memoryLimit: '100%' });
  const jobFor = await openClassifier(frontend, model);
  const [small, fitting] = [jobFor(1), jobFor(32)];
  const [expectedSmall, expected] = [await small(), (await fitting()).slice(0, 4000)];

  configure({ memoryLimit: LIMIT });
  resetPeakMemory();
  let most = 0;
  // Enough runs to be replayed, and to be tuned in part.
  for (let run = 0; run < 24; run++) {
    checkAgreement(frontend, await fitting(), expected);
    most = Math.max(most, memory().reserved);
  }
  await rejects(jobFor(TOO_MANY)(), /no room for .* memoryLimit/);
  checkAgreement(frontend, await small(), expectedSmall);
  judge(`${frontend}: reserved`, Math.max(most, memory().reserved) / 1e6, LIMIT / 1e6, ' MB');
  judge(`${frontend}: peak`, memory().peak / 1e6, LIMIT / 1e6, ' MB');
  trim();
  const { used, reserved } = memory();
  judge(
    `${frontend}: reserved beyond ${Math.round(used / MIB)} MiB of tensors after trim`,
    (reserved - used) / MIB,
    256,
    ' MiB',
  );
}

// The reference device has no pool.
if (!ON_REFERENCE) {
  configure({ memoryLimit: '2 GiB', allocation: 'at-once' });
  judge('distance from 2 GiB when it is taken at once', Math.abs(memory().reserved / MIB - 2048), 0, ' MiB');
}
