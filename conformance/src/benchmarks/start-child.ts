// A user's whole program: it loads ResNet-50's weights from a file, classifies one image, and prints the logits.

import * as sn from '@sinter/tensor';
import { inputOf, type ModelWork, networkOf } from './models.js';

async function classify(work: ModelWork, path: string): Promise<sn.TensorData> {
  const weights = await sn.loadSafetensors(path);
  const network = sn.scope(() => {
    const made = networkOf(work, 'float32');
    made.loadState(weights);
    return made.eval();
  });
  return sn
    .compile((x: sn.Tensor) => network.forward(x))(inputOf(work, 'float32', 1))
    .data();
}

void classify(JSON.parse(process.argv[2]), process.argv[3]).then((logits) => console.log(`[${logits.join()}]`));
