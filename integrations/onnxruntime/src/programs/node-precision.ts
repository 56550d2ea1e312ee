// What is rounded, and what is checked, as each node is lowered. docs/settings.md has the rule.

import { inFullPrecision, isHalf, type Value, Widener, withRangeChecks } from '@sinter/core';
import type { OrtNode } from '@sinter/native';
import type { Settings } from '@sinter/runtime';
import type { Rule } from '../lower/node.js';
import { labelOf, ruleFor, SUBJECTS } from '../lower/rules.js';

/** Whether the provider option `keepFloat32` names a node. */
export type NodeFilter = (name: string) => boolean;

/** Like a contraction, each of these reads and writes the model's own type. */
const SELF_CONTAINED: ReadonlySet<Rule | undefined> = new Set(
  [SUBJECTS.Attention, SUBJECTS['Mixtures of experts'], SUBJECTS['Linear attention'], SUBJECTS.Quantisation].flatMap(
    (rules) => Object.values(rules),
  ),
);

/** One lowering's float32 forms of a 16-bit model's values. */
export class NodePrecision {
  private readonly widener = new Widener();

  constructor(
    private readonly settings: Settings,
    private readonly keepsFloat32: NodeFilter,
    /** The partition's outputs, which reach memory with their own dtypes. */
    private readonly outputs: readonly string[],
  ) {}

  /** What takes the place of the results that a node's rule has given. */
  apply(node: OrtNode, given: readonly (Value | undefined)[], lowered: readonly Value[]): readonly Value[] {
    const operands = given.filter((operand) => operand !== undefined);
    const results = this.unrounded(node, operands, lowered);
    if (!this.settings.checkRange) return results;
    const stored = results.map((result, i) =>
      this.outputs.includes(node.outputs[i]) ? this.widener.rounded(result) : result,
    );
    return this.widener.apply([...operands, ...stored], withRangeChecks(labelOf(node), operands, stored));
  }

  private unrounded(node: OrtNode, operands: readonly Value[], lowered: readonly Value[]): readonly Value[] {
    const { widener } = this;
    const isKept = this.keepsFloat32(node.name);
    const results = isKept ? inFullPrecision(operands, lowered) : lowered;
    if (![...operands, ...results].some(({ dtype }) => isHalf(dtype))) return results;
    // A cache is appended to in its own type, and not by way of float32.
    const isCache = node.op === 'Concat' && this.outputs.includes(node.outputs[0]);
    if (!isKept && (isCache || SELF_CONTAINED.has(ruleFor(node)))) return results;
    const wide = widener.apply(operands, results);
    return node.op === 'Cast' ? wide.map((result) => widener.rounded(result)) : wide;
  }
}
