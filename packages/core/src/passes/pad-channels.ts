import { alignUp } from '../alignment.js';
import { isHalf } from '../dtype.js';
import { type Graph, rewrite } from '../graph.js';
import { narrow, padAxis } from '../ops/layout.js';
import { Value } from '../value.js';

/** Tensor Cores load 16 bytes of channels at a time. cuDNN also has kernels for exactly 4, which suit an image best. */
const paddedChannels = (channels: number, half: boolean): number => alignUp(channels, half && channels > 4 ? 8 : 4);

/** Adds channels of zeros to a convolution's input and filter, so that Tensor Cores can run it and its filter gradient. */
export function padChannels(graph: Graph): Graph {
  return rewrite(graph, (value) => {
    const { op, dims, dtype } = value;
    if (op.kind !== 'conv' && op.kind !== 'convFilter') return value;
    if (op.groups > 1 || (op.math !== 'tf32' && !isHalf(dtype))) return value;
    const [x, other, ...terms] = value.inputs;
    const channels = x.shape[x.rank - 1];
    const wanted = paddedChannels(channels, isHalf(dtype));
    const padded = (operand: Value): Value => padAxis(operand, -1, 0, wanted - channels);
    if (op.kind === 'conv') return new Value(op, [padded(x), padded(other), ...terms], dims, dtype);
    return narrow(new Value(op, [padded(x), other], dims.with(-1, wanted), dtype), -1, 0, channels);
  });
}
