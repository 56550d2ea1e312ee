import { type Epilogue, epilogueOf, hasEpilogue, NO_EPILOGUE, type Value } from '@sinter/core';
import type { Choice, ChoicesHandle } from '@sinter/native';
import type { Gpu } from '../gpu.js';
import { epilogueKernel } from '../kernels/index.js';
import { type Candidate, type Family, MOST_WORKSPACE } from './candidate.js';

/** How one of NVIDIA's libraries computes a product. */
export interface Library {
  readonly engine: Candidate['engine'];
  readonly tries: number;
  /** With `fused` false it plans the bare product. It gives nothing for an epilogue that it cannot apply. */
  plan(fused: boolean): { choices: ChoicesHandle; inputs: readonly number[] } | undefined;
  accepts(choice: Choice): boolean;
}

function familyOf(gpu: Gpu, product: Value, library: Library, fused: boolean, specialised: boolean): Family {
  const { addon, handle } = gpu;
  const { engine, tries } = library;
  const name = `${engine}${fused ? '' : '+kernel'}`;
  const [output, scratch] = [product.inputs.length, product.inputs.length + 1];
  const offers: Family['offers'] = () => {
    const planned = library.plan(fused);
    if (!planned) return [];
    const seen = new Set<string>();
    return addon.listChoices(handle, planned.choices).flatMap((choice, index) => {
      if (!library.accepts(choice) || seen.has(choice.name)) return [];
      seen.add(choice.name);
      const build = (): Candidate | undefined => {
        const task = addon.buildChoice(handle, planned.choices, index);
        if (!task || addon.workspaceOf(task) > MOST_WORKSPACE) return undefined;
        return {
          engine,
          name: `${name} ${choice.name}`,
          call: { task, slots: [...planned.inputs, output, scratch] },
          kernels: fused ? [] : [epilogueKernel(product, specialised)],
          scratch: addon.workspaceOf(task),
        };
      };
      return { name: `${name} ${choice.name}`, slowToBuild: choice.notes.includes('compiles'), build };
    });
  };
  return { name, tries: fused ? tries : Math.ceil(tries / 2), offers };
}

/** The library's fused form, and if there is an epilogue, its bare product followed by a generated kernel. */
export const libraryFamilies = (gpu: Gpu, product: Value, library: Library, specialised: boolean): Family[] =>
  (hasEpilogue(product.op) ? [true, false] : [true]).map((fused) =>
    familyOf(gpu, product, library, fused, specialised),
  );

/** The parts of the epilogue that the library is to apply. */
export const appliedEpilogue = (product: Value, fused: boolean): Epilogue =>
  fused ? epilogueOf(product.op) : NO_EPILOGUE;
