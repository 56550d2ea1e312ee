// The first and last bins of a real signal's transform have no imaginary part. ONNX Runtime leaves rounding noise there,
// and Kokoro's export takes a phase of π or −π from its sign. No other implementation can repeat that noise.

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { ModelProtoSchema, NodeProtoSchema, TensorProto_DataType, TensorProtoSchema } from 'onnx-buf';

/** The model with those two parts of its STFT, which has `bins` bins, set to zero. */
export function withExactStft(file, bins) {
  const model = fromBinary(ModelProtoSchema, file);
  const { node: nodes, initializer } = model.graph;
  const at = nodes.findIndex(({ opType }) => opType === 'STFT');
  const { output } = nodes[at];
  nodes[at].output = ['noisy_stft'];
  nodes.splice(at + 1, 0, create(NodeProtoSchema, { opType: 'Mul', input: ['noisy_stft', 'stft_mask'], output }));
  const floatData = new Array(2 * bins).fill(1).with(1, 0).with(-1, 0);
  const dims = [BigInt(bins), 2n];
  initializer.push(
    create(TensorProtoSchema, { name: 'stft_mask', dataType: TensorProto_DataType.FLOAT, dims, floatData }),
  );
  return toBinary(ModelProtoSchema, model);
}
