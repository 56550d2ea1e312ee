import { applyEpilogue, parameter, type Value } from '@sinter/core';
import type { Emitter } from './emitter.js';
import { type Index, shifted } from './indices.js';

/** Neighbouring elements of a bare contraction. */
export interface Sums {
  /** Where the first belongs. It is aligned, and within the contraction even if `tests` fail. */
  readonly position: Index;
  readonly names: readonly string[];
  readonly tests: readonly string[];
}

/** Applies the epilogue to float32 sums, and stores those whose tests pass in the buffer after the contraction's inputs. */
export function storeSums(emitter: Emitter, contraction: Value, runs: readonly Sums[]): void {
  // Every load comes before the first store, so that they are all in flight together.
  const results = runs.map(({ position, names }) => {
    const bare = parameter({ dims: contraction.dims, dtype: 'float32' });
    const positions = names.map((_, lane) => shifted(position, lane));
    emitter.bind(bare, positions, names);
    return emitter.emit(applyEpilogue(contraction, bare), positions);
  });
  for (const [i, { position, tests }] of runs.entries()) {
    emitter.writer.block(tests.length > 0 ? `if (${tests.join(' && ')})` : '', () =>
      emitter.store(`p${contraction.inputs.length}`, contraction, [position], results[i]),
    );
  }
}
