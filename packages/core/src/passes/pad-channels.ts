import { isHalf } from '../dtype.js';
import { type Graph, rewrite } from '../graph.js';
import { padAxis } from '../ops/layout.js';
import { alignUp } from '../program/format.js';
import { Value } from '../value.js';

/** Tensor Cores load 16 bytes of channels at a time. cuDNN also has kernels for exactly 4, which suit an image best. */
const paddedChannels = (channels: number, half: boolean): number => alignUp(channels, half && channels > 4 ? 8 : 4);

/** Adds channels of zeros to a convolution's input and filter, so that Tensor Cores can run it. */
export function padChannels(graph: Graph): Graph {
  return rewrite(graph, (value) => {
    const { op } = value;
    if (op.kind !== 'conv' || op.groups > 1 || (op.math !== 'tf32' && !isHalf(value.dtype))) return value;
    const [x, filter, ...terms] = value.inputs;
    const channels = x.shape[x.rank - 1];
    const extra = paddedChannels(channels, isHalf(value.dtype)) - channels;
    return new Value(op, [padAxis(x, -1, 0, extra), padAxis(filter, -1, 0, extra), ...terms], value.shape, value.dtype);
  });
}
