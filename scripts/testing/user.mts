// Type-checked in a project that has Sinter installed. Each expected error shows that a type did not decay to `any`.

import * as sn from 'sinter';
import { register } from 'sinter/onnxruntime';
import { configure } from 'sinter/tfjs';
import tf, { node } from 'sinter/tfjs/node';

export const shape: readonly number[] = sn.relu(sn.tensor([1])).shape;
// @ts-expect-error
sn.relu(sn.tensor([1])).size.length;
// @ts-expect-error
register('onnxruntime-node');
// @ts-expect-error
configure({ precision: 'half' });
// @ts-expect-error
tf.scalar(1).rank.length;
// @ts-expect-error
node.decodeImage();
