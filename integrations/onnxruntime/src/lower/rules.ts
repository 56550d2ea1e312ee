import type { OrtNode } from '@sinter/native';
import { ACTIVATIONS } from './activations.js';
import { ARITHMETIC } from './arithmetic.js';
import { CONVOLUTION } from './convolution.js';
import { INDEXING } from './indexing.js';
import type { Rule } from './node.js';
import { NORMALIZATION } from './normalization.js';
import { POOLING } from './pooling.js';
import { PRODUCTS } from './products.js';
import { REDUCTIONS } from './reductions.js';
import { SHAPES } from './shapes.js';

/** The newest opset that the rules were written for. A later version of an operator may mean something else. */
export const NEWEST_OPSET = 25;

/** The rules for ONNX's default domain. */
export const RULES: ReadonlyMap<string, Rule> = new Map(
  [ACTIVATIONS, ARITHMETIC, CONVOLUTION, INDEXING, NORMALIZATION, POOLING, PRODUCTS, REDUCTIONS, SHAPES].flatMap(
    (rules) => Object.entries(rules),
  ),
);

export const ruleFor = ({ domain, op }: OrtNode): Rule | undefined => (domain === '' ? RULES.get(op) : undefined);

/** The names of the values that a node's rule reads on the host. */
export const hostInputsOf = (node: OrtNode): string[] =>
  (ruleFor(node)?.hostInputs ?? []).map((index) => node.inputs[index]).filter(Boolean);

/** How messages name a node. */
export const labelOf = ({ op, name }: { op: string; name: string }): string => (name ? `${op} '${name}'` : op);
