import { boundGraph } from '../generalisation/rebuild.js';
import { ArenaPlanner } from '../passes/plan-memory.js';
import type { Binding } from '../symbolic/binding.js';
import type { Dims, ShapeEnv } from '../symbolic/shape-env.js';
import type { Block } from './arena.js';
import { outerBuffers, type Program, type ProgramBuffer } from './format.js';

/** A program for every size that passes the guards of `env`. Its steps run in order. */
export interface GeneralProgram extends Pick<Program, 'steps' | 'updates' | 'policy'> {
  readonly env: ShapeEnv;
  /** The sizes of its first buffers: `inputCount` inputs, then the outputs. */
  readonly outerBytes: Dims;
  readonly inputCount: number;
  /** Its other buffers, which lie in the arena. */
  readonly blocks: readonly Block[];
  /** What it takes in, if it is a decoder's. A step runs again and again, with only the cache's length changing. */
  readonly decodes?: 'prompt' | 'step';
}

/** The exact program that a general one amounts to in one run. */
export function boundProgram(general: GeneralProgram, binding: Binding): Program {
  const { blocks, updates, policy } = general;
  const sizes = blocks.map(({ bytes }) => binding.of(bytes));
  const { offsets, arenaBytes } = new ArenaPlanner(blocks).place((block) => sizes[block]);
  const buffers = [
    ...outerBuffers(binding.shapeOf(general.outerBytes), general.inputCount),
    ...sizes.map(
      (bytes, i): ProgramBuffer => ({ bytes, capacity: bytes, place: { kind: 'arena', offset: offsets[i] } }),
    ),
  ];
  const steps = general.steps.map((step) => ({ ...step, body: boundGraph(step.body, binding) }));
  return { buffers, steps, arenaBytes, updates, policy };
}
