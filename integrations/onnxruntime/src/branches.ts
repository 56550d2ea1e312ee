// If nodes, which ONNX Runtime's own kernel runs on tensors that stay on the device.

import type { OrtGraph, OrtNode } from '@sinter/native';
import { dtypeOf } from './element-types.js';
import { NEWEST_OPSET } from './lower/rules.js';

/** The If nodes of a graph through which only tensors that the device can hold pass. */
export function branchesOf({ nodes, values }: OrtGraph): Set<OrtNode> {
  const candidates = nodes.filter(
    ({ op, domain, provider, since }) => op === 'If' && domain === '' && provider === '' && since <= NEWEST_OPSET,
  );
  if (candidates.length === 0) return new Set();
  const fitting = new Set(values.flatMap(({ name, type }) => (dtypeOf(type) ? name : [])));
  return new Set(
    candidates.filter((node) => [...node.implicitInputs, ...node.outputs].every((name) => fitting.has(name))),
  );
}
