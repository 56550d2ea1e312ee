import { alignUp } from '../alignment.js';
import { bytesPer, isHalf } from '../dtype.js';
import { type Graph, rewrite } from '../graph.js';
import { narrow, padAxis } from '../ops/layout.js';
import { DEFAULT_TARGET } from '../target.js';
import { Value } from '../value.js';

/** Adds channels of zeros to a convolution's input and filter, so that Tensor Cores can run it and its filter gradient. */
export function padChannels(graph: Graph, { rowAlignment, imageChannels } = DEFAULT_TARGET): Graph {
  return rewrite(graph, (value) => {
    const { op, dims, dtype } = value;
    if (op.kind !== 'conv' && op.kind !== 'convFilter') return value;
    if (op.groups > 1 || (op.math !== 'tf32' && !isHalf(dtype))) return value;
    const [x, other, ...terms] = value.inputs;
    const channels = x.shape[x.rank - 1];
    const wanted = channels <= imageChannels ? imageChannels : alignUp(channels, rowAlignment / bytesPer(dtype));
    const padded = (operand: Value): Value => padAxis(operand, -1, 0, wanted - channels);
    if (op.kind === 'conv') return new Value(op, [padded(x), padded(other), ...terms], dims, dtype);
    return narrow(new Value(op, [padded(x), other], dims.with(-1, wanted), dtype), -1, 0, channels);
  });
}
