// Remembers what was claimed, to say where each node runs and where each input and output belongs.

import { messageOf, SinterError } from '@sinter/core';
import { ORT_PROVIDER, type OrtGraph, type OrtModel, type OrtNode } from '@sinter/native';
import type { Refusal } from './claim.js';
import { labelOf } from './lower/rules.js';

/** Where one node runs. */
export interface NodeReport {
  readonly op: string;
  /** Its name in the model, which may be empty. */
  readonly name: string;
  readonly provider: 'sinter' | 'cpu';
  /** Why it was left to the CPU provider. */
  readonly reason?: string;
}

const UNPLACED = /(?:Provider type|an implementation) for (\w+)(?:\(\d+\))? node with name '(.*)'/s;

const keyOf = ({ op, name }: { op: string; name: string }): string => `${op}:${name}`;

export class Placement {
  /** Names need not be unique, so each has a list. A graph may be offered several times, so later entries count. */
  private readonly reasons = new Map<string, string[]>();
  private readonly readOnHost = new Set<string>();
  private readonly readOnDevice = new Set<string>();
  private readonly madeOnDevice = new Set<string>();

  noteRefusals(refusals: readonly Refusal[]): void {
    for (const { node, reason } of refusals) {
      const reasons = this.reasons.get(keyOf(node)) ?? [];
      reasons.push(reason);
      this.reasons.set(keyOf(node), reasons);
      for (const name of [...node.inputs, ...node.implicitInputs]) this.readOnHost.add(name);
    }
  }

  /** An If reads its condition on the host, and hands all else to its branches. */
  noteBranch({ inputs, implicitInputs, outputs }: OrtNode): void {
    for (const name of inputs) this.readOnHost.add(name);
    for (const name of implicitInputs) this.readOnDevice.add(name);
    for (const name of outputs) this.madeOnDevice.add(name);
  }

  notePartition({ inputs, outputs }: OrtGraph): void {
    for (const name of inputs) this.readOnDevice.add(name);
    for (const name of outputs) this.madeOnDevice.add(name);
  }

  // These two only save copies: ONNX Runtime moves any tensor that is not where its node needs it.

  feedsDevice(input: string): boolean {
    return this.readOnDevice.has(input) && !this.readOnHost.has(input);
  }

  endsOnDevice(output: string): boolean {
    return this.madeOnDevice.has(output) && !this.readOnHost.has(output);
  }

  /** ONNX Runtime's error for a node that the CPU provider cannot run does not say why Sinter left it. */
  explainFailure(cause: unknown): unknown {
    const [, op, name] = UNPLACED.exec(messageOf(cause)) ?? [];
    const reason = op && this.reasons.get(keyOf({ op, name }))?.at(-1);
    if (!reason) return cause;
    const problem = `${reason}, and ONNX Runtime's CPU provider has no kernel for it with these types`;
    return new SinterError('UNSUPPORTED', `create: no provider can run ${labelOf({ op, name })}: ${problem}`, {
      cause,
    });
  }

  /** ONNX Runtime's own record says where the nodes are. Only the reasons come from the claims. */
  report({ placements }: OrtModel): NodeReport[] {
    const reportOn = ({ op, name, provider }: OrtModel['placements'][number]): NodeReport => {
      if (provider === ORT_PROVIDER) return { op, name, provider: 'sinter' };
      const reason = this.reasons.get(keyOf({ op, name }))?.pop() ?? 'ONNX Runtime kept it on the CPU';
      return { op, name, provider: 'cpu', reason };
    };
    return placements.toReversed().map(reportOn).reverse();
  }
}
