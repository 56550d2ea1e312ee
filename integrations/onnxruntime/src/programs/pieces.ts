// Makes stages into fragments that can be compiled apart. Where they are cut decides only how fast they are: each one's
// programs are made for its own inputs' shapes, whichever of those turn out to change.

import { bytesOf, isFloat, keyOf, type Value } from '@sinter/core';
import type { OrtAttribute, OrtNode } from '@sinter/native';
import { ruleFor } from '../lower/rules.js';
import type { Source } from './lowering.js';
import type { Fragment, Use } from './specialisation.js';
import { measuredBy, type Stage, stagesOf } from './stages.js';
import type { Survey } from './survey.js';

/** The runtime folds arithmetic on integer constants up to this size, so they are better kept in the program. */
const MOST_FOLDED = 1024;

export interface Piece extends Fragment {
  /**
   * For a piece that is expected to meet new shapes, all that its programs depend on but those. Pieces of one structure
   * share their programs, so they take their weights as arguments.
   */
  readonly structure: string | undefined;
  /** How many nodes are its alone. The others make derived values, and are repeated wherever those are needed. */
  readonly ownNodes: number;
}

type Draft = Pick<Fragment, 'nodes' | 'inputs'> & { readonly stage: Stage; readonly wanted?: readonly string[] };

const NO_STAGE: Stage = { nodes: [], varies: true, hasProducts: false };

const plainly = (attribute: OrtAttribute): unknown =>
  attribute && typeof attribute === 'object' && 'type' in attribute
    ? { ...attribute, data: attribute.data && `${new Uint8Array(attribute.data)}` }
    : attribute;

class Cutter {
  private readonly makers = new Map<string, OrtNode>();
  private readonly sourcesOf: (name: string) => string[];
  /** The lists that some piece gives. */
  private readonly listed = new Set<string>();

  constructor(
    private readonly source: Source,
    private readonly survey: Survey,
  ) {
    for (const node of source.nodes) for (const name of node.outputs) if (name) this.makers.set(name, node);
    this.sourcesOf = measuredBy(source.nodes, survey.derived);
  }

  /** The stage, after a piece that works out any lists that it takes on the host. */
  draftsOf(stage: Stage): Draft[] {
    const draft = this.gather(stage, stage.nodes);
    const lists = draft.inputs.filter(({ name, use }) => use === 'elements' && this.makers.has(name));
    return [...this.draftFor(lists.map(({ name }) => name)), draft];
  }

  /** A piece that gives those of the derived values that no earlier one does, if there are any. */
  draftFor(names: readonly string[]): Draft[] {
    const wanted = names.filter((name) => !this.listed.has(name));
    for (const name of wanted) this.listed.add(name);
    const roots = wanted.map((name) => this.makers.get(name) as OrtNode);
    return roots.length > 0 ? [{ ...this.gather(NO_STAGE, roots), wanted }] : [];
  }

  structureOf({ nodes, inputs, outputs, measured }: Fragment): string {
    const { dtypes, engines } = this.source;
    const [places, outlines] = [new Map<string, number>(), new Map<string, number>()];
    for (const [i, { name, use }] of inputs.entries()) (use === 'shape' ? outlines : places).set(name, i);
    for (const [i, name] of nodes.flatMap((node) => node.outputs).entries()) if (name) places.set(name, -1 - i);
    const placeOf = (name: string): unknown => places.get(name) ?? (name && this.contentOf(name));
    const describe = (node: OrtNode): unknown[] => [
      [node.domain, node.op, node.since, engines.get(node.name)],
      node.attributes.map(([name, value]) => keyOf([name, plainly(value)])).sort(),
      node.inputs.map((name) => (ruleFor(node)?.shapeOnly ? outlines.get(name) : undefined) ?? placeOf(name)),
      node.outputs.map((name) => dtypes.get(name)),
    ];
    const given = inputs.map(({ name, use }) => [use, dtypes.get(name)]);
    return keyOf([given, nodes.map(describe), outputs.map(placeOf), measured.map(placeOf)]);
  }

  /** What tells a constant from all that differ from it. */
  private contentOf(name: string): unknown {
    const { constants, runtime } = this.source;
    const value = constants.get(name) as Value;
    const { shape, dtype, size } = value;
    if (size === 1) return [dtype, shape, (value.inputs[0] ?? value).op];
    const elements = size <= MOST_FOLDED && runtime.peek(value);
    return elements ? [dtype, shape, `${bytesOf(elements)}`] : name;
  }

  /**
   * Whether a stage that does not vary takes this value from the host. Were it to work it out, it would depend on a
   * shape that does vary, as when the size of the batch is read from a mask.
   */
  private isHandedIn(name: string, own: ReadonlySet<OrtNode | undefined>): boolean {
    const { lists, varying } = this.survey;
    const isOutside = (source: string): boolean => !own.has(this.makers.get(source));
    const comesOfVarying = this.makers.get(name)?.inputs.some((input) => varying.has(input)) === true;
    return lists.has(name) && comesOfVarying && this.sourcesOf(name).every(isOutside);
  }

  /** How a stage takes a value that it does not make. It is nothing for a constant that is part of its programs. */
  private useOf(name: string, user: OrtNode, { varies, hasProducts }: Stage): Use | undefined {
    const { constants, readOnHost } = this.source;
    const constant = constants.get(name);
    if (!constant) return this.survey.derived.has(name) ? 'elements' : ruleFor(user)?.shapeOnly ? 'shape' : 'input';
    const isWeight = constant.size > (isFloat(constant.dtype) ? 1 : MOST_FOLDED) && !readOnHost.has(name);
    return varies && isWeight ? (hasProducts ? 'weight' : 'input') : undefined;
  }

  /** `roots` and the nodes that they need, in an order that follows from their structure, not from their places. */
  private gather(stage: Stage, roots: readonly OrtNode[]): Draft {
    const own = new Set(stage.nodes);
    const [entered, nodes] = [new Set<OrtNode>(), [] as OrtNode[]];
    const inputs = new Map<string, { name: string; use: Use }>();
    const isMadeHere = (name: string, maker: OrtNode): boolean =>
      own.has(maker) || (this.survey.derived.has(name) && (stage.varies || !this.isHandedIn(name, own)));
    const stack = roots.map((node) => ({ node, next: 0 }));
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      const { node } = top;
      const isRepeat = top.next === 0 && entered.has(node);
      entered.add(node);
      if (isRepeat || top.next === node.inputs.length) {
        if (!isRepeat) nodes.push(node);
        stack.pop();
        continue;
      }
      const name = node.inputs[top.next++];
      const maker = this.makers.get(name);
      const use = name && !(maker && isMadeHere(name, maker)) ? this.useOf(name, node, stage) : undefined;
      if (use) inputs.set(`${use} ${name}`, { name, use });
      else if (maker) stack.push({ node: maker, next: 0 });
    }
    return { stage, nodes, inputs: [...inputs.values()] };
  }
}

/** The partition as pieces, in the order in which they run. */
export function piecesOf(source: Source, survey: Survey): Piece[] {
  const cutter = new Cutter(source, survey);
  const drafts = stagesOf(source, survey).flatMap((stage) => cutter.draftsOf(stage));
  drafts.push(...cutter.draftFor(source.outputs.filter((name) => survey.derived.has(name))));
  const [needed, sized] = [new Set(source.outputs), new Set<string>()];
  for (const { inputs } of drafts) for (const { name, use } of inputs) (use === 'shape' ? sized : needed).add(name);
  return drafts.map(({ stage, nodes, inputs, wanted }) => {
    const made = nodes.flatMap((node) => node.outputs).filter((name) => !survey.derived.has(name));
    const outputs = wanted ?? made.filter((name) => needed.has(name));
    const fragment = { nodes, inputs, outputs, measured: made.filter((name) => sized.has(name) && !needed.has(name)) };
    return {
      ...fragment,
      structure: stage.varies ? cutter.structureOf(fragment) : undefined,
      ownNodes: stage.nodes.length,
    };
  });
}
