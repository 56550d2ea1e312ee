import type { OrtNode } from '@sinter/native';
import { ACTIVATIONS } from './activations.js';
import { ARITHMETIC } from './arithmetic.js';
import { ATTENTION } from './attention.js';
import { BLOCKS } from './blocks.js';
import { CONVOLUTION } from './convolution.js';
import { EXPERTS } from './experts.js';
import { FUSED_LAYERS } from './fused-layers.js';
import { GROUP_QUERY_ATTENTION } from './group-query-attention.js';
import { INDEXING } from './indexing.js';
import { LINEAR_ATTENTION } from './linear-attention.js';
import { LOSSES } from './losses.js';
import { MATMULS } from './matmuls.js';
import { MULTI_HEAD_ATTENTION } from './multi-head-attention.js';
import type { Rule, Rules } from './node.js';
import { NORMALIZATION } from './normalization.js';
import { PACKED_WEIGHTS } from './packed-weights.js';
import { PATTERNS } from './patterns.js';
import { POOLING } from './pooling.js';
import { QUANTIZATION } from './quantization.js';
import { QUANTIZED_CONTRACTIONS } from './quantized-contractions.js';
import { RANDOM } from './random.js';
import { RECURRENT } from './recurrent.js';
import { REDUCTIONS } from './reductions.js';
import { RESIZING } from './resize.js';
import { ROTARY } from './rotary.js';
import { SAMPLING } from './sampling.js';
import { SCATTER } from './scatter.js';
import { SHAPES } from './shapes.js';
import { SIGNALS } from './signals.js';

/** The newest opset that the rules were written for. A later version of an operator may mean something else. */
export const NEWEST_OPSET = 27;

/** Every table of rules, under its heading in the manual. A key outside the default domain is `domain.Op`. */
export const SUBJECTS: Readonly<Record<string, Rules>> = {
  Convolution: CONVOLUTION,
  Pooling: POOLING,
  Matmuls: MATMULS,
  Normalisation: NORMALIZATION,
  Activations: ACTIVATIONS,
  Arithmetic: ARITHMETIC,
  Reductions: REDUCTIONS,
  Shapes: SHAPES,
  Indexing: INDEXING,
  'Gathers and scatters': SCATTER,
  Patterns: PATTERNS,
  Blocks: BLOCKS,
  Resizing: RESIZING,
  Sampling: SAMPLING,
  'Recurrent layers': RECURRENT,
  Signals: SIGNALS,
  Losses: LOSSES,
  Attention: { ...ATTENTION, ...MULTI_HEAD_ATTENTION, ...GROUP_QUERY_ATTENTION, ...ROTARY },
  'Linear attention': LINEAR_ATTENTION,
  Random: RANDOM,
  'Mixtures of experts': EXPERTS,
  'Fused layers': FUSED_LAYERS,
  Quantisation: { ...QUANTIZATION, ...QUANTIZED_CONTRACTIONS, ...PACKED_WEIGHTS },
};

export const RULES: ReadonlyMap<string, Rule> = new Map(Object.values(SUBJECTS).flatMap(Object.entries));

/** The key of a node's operator in `RULES`. */
export const operatorOf = ({ domain, op }: OrtNode): string => (domain ? `${domain}.${op}` : op);

export const ruleFor = (node: OrtNode): Rule | undefined => RULES.get(operatorOf(node));

export const isRandom = (node: OrtNode): boolean => ruleFor(node)?.isRandom?.(node) ?? false;

/** The names of the values that a node's rule reads on the host. */
export const hostInputsOf = (node: OrtNode): string[] =>
  (ruleFor(node)?.hostInputs ?? []).map((index) => node.inputs[index]).filter(Boolean);

/** How messages name a node. */
export const labelOf = ({ op, name }: { op: string; name: string }): string => (name ? `${op} '${name}'` : op);
