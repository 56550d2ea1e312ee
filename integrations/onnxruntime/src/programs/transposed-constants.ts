// The compiler transposes the weights of TF32 matmuls and of decoders, and must keep the originals. A session alone owns its constants, so it
// keeps only the transposed form, and gives the nodes a Transpose of that, which the compiler takes into the matmul.

import { type DType, gainsByTransposing, type Precision, sizeOf } from '@sinter/core';
import type { OrtGraph, OrtNode } from '@sinter/native';
import { dtypeOf } from '../element-types.js';
import { NodeAttributes } from '../lower/node.js';

const isRightOperand = (node: OrtNode, input: number): boolean =>
  input === 1 &&
  node.domain === '' &&
  (node.op === 'MatMul' || (node.op === 'Gemm' && !new NodeAttributes(node).flag('transB')));

/** For each constant that is better kept transposed, a name for that form which the graph does not use. */
export function transposedNamesIn(
  { nodes, outputs, values }: OrtGraph,
  precision: Precision,
  decodes: boolean,
): Map<string, string> {
  const needed = new Set([
    ...outputs,
    ...nodes.flatMap((node) => node.inputs.filter((_, i) => !isRightOperand(node, i))),
  ]);
  const taken = new Set(values.map(({ name }) => name));
  const transposed = new Map<string, string>();
  for (const { name, constant } of values) {
    if (constant?.shape.length !== 2 || needed.has(name)) continue;
    const [dtype, size] = [dtypeOf(constant.type) as DType, sizeOf(constant.shape)];
    if (size <= 1 || !gainsByTransposing(dtype, size, precision === 'tf32', decodes)) continue;
    let other = `${name}'`;
    while (taken.has(other)) other += "'";
    taken.add(other);
    transposed.set(name, other);
  }
  return transposed;
}

/** The node that gives a constant back from its transposed form. */
export const transposingBack = ([name, transposed]: readonly [string, string]): OrtNode => ({
  name: '',
  op: 'Transpose',
  domain: '',
  since: 1,
  provider: '',
  inputs: [transposed],
  outputs: [name],
  implicitInputs: [],
  attributes: [],
});
