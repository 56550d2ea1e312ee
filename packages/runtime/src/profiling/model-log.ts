import { printable } from '@sinter/core';
import { settings } from '../settings.js';

export interface NodeCounts {
  readonly nodes: number;
  /** The op of each node that stays on the CPU. */
  readonly onCpu: readonly string[];
}

function describeCounts({ nodes, onCpu }: NodeCounts): string {
  const ops = onCpu.length > 0 ? ` (${[...new Set(onCpu)].join(', ')})` : '';
  return `; ${onCpu.length} of ${nodes} nodes stay on the CPU${ops}`;
}

/** Under the setting `logModels`, says in one line where a model runs. */
export function logModel(model: string, place: string, counts?: NodeCounts): void {
  if (!settings().logModels) return;
  process.stderr.write(`${printable(`sinter: ${model} runs on ${place}${counts ? describeCounts(counts) : ''}`)}\n`);
}
