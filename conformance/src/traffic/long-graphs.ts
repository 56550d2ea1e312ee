// Graphs that would make one enormous kernel, if fusion had no limit.

import { TensorProto_DataType as Type } from 'onnx-buf';
import { GraphBuilder } from '../models/graph-builder.js';
import { Random } from '../models/random.js';
import { partCount, partShape, SIGNAL_SHAPE } from './subjects/feeds.js';

const FUNCTIONS = ['Sin', 'Tanh', 'Erf', 'Cos', 'Sigmoid'];
const OPS_IN_LINK = 4;

/** 500 elementwise ops. Each link adds a little to its input, so that the result depends on every one. */
export function chain(tiny: boolean): Uint8Array {
  const graph = new GraphBuilder();
  const random = new Random(1);
  let x = graph.input('x', Type.FLOAT, SIGNAL_SHAPE);
  for (let link = 0; link < (tiny ? 20 : 500) / OPS_IN_LINK; link++) {
    const bent = graph.node(FUNCTIONS[link % FUNCTIONS.length], [
      graph.node('Mul', [x, graph.scalar(random.between(0.5, 2))]),
    ]);
    x = graph.node(link % 2 ? 'Sub' : 'Add', [x, graph.node('Mul', [bent, graph.scalar(random.between(0.02, 0.1))])]);
  }
  return graph.encode(x);
}

export function concatenation(tiny: boolean): Uint8Array {
  const graph = new GraphBuilder();
  const parts = Array.from({ length: partCount(tiny) }, (_, part) =>
    graph.input(`x${part}`, Type.FLOAT, partShape(part)),
  );
  return graph.encode(graph.node('Concat', parts, { axis: 0 }));
}
