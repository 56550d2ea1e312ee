// Keeps from the chooser what is known to be wrong, and what has failed, so that the next candidate takes its place.

import { type Coroutine, messageOf, SinterError } from '@sinter/core';
import { errataFor } from '../discovery/errata.js';
import type { Gpu } from '../gpu.js';
import { warnOnce } from '../warnings.js';
import type { CandidateSpec, Family } from './candidate.js';

const libraryOf = (name: string): string => name.split(/[ +]/)[0];

/** Warns, once for each library, that something called `name` gives way. An error that is not a library's is thrown. */
export function giveWay(gpu: Gpu, name: string, error: unknown): void {
  if (!(error instanceof SinterError) || error.code !== 'DEVICE') throw error;
  const [library, cause] = [libraryOf(name), messageOf(error)];
  // A cuDNN that cannot start will not start for the next step either, unless it only lacked memory.
  if (cause.startsWith('starting cuDNN') && !cause.includes('ALLOC')) gpu.leftOut.add(library);
  const cure = 'Run `npx sinter doctor`, and `npx sinter setup` for a sound version.';
  const warning = `${library} failed (${cause}). Other engines take its place where it does, and may be slower. ${cure}`;
  warnOnce(gpu, 'SINTER_LIBRARY_FAILED', warning, library);
}

/** The result of a library's work, or nothing if that fails. */
export function* unlessFailing<Result>(gpu: Gpu, name: string, work: Coroutine<Result>): Coroutine<Result | undefined> {
  try {
    return yield* work;
  } catch (error) {
    giveWay(gpu, name, error);
    return undefined;
  }
}

function amended(gpu: Gpu, spec: CandidateSpec): CandidateSpec[] {
  const { name, notes = [] } = spec;
  const engine = Number(/^cuDNN\S* eng(\d+)/.exec(name)?.[1]);
  const errata = errataFor(gpu.info.architecture, gpu.versions);
  if (gpu.leftOut.has(name) || errata.some(({ barredEngines }) => barredEngines?.includes(engine))) return [];
  const varies = errata.some(({ nondeterministicEngines }) => nondeterministicEngines?.includes(engine));
  const build = () => unlessFailing(gpu, name, spec.build());
  return [{ ...spec, notes: varies ? [...notes, 'nondeterministic'] : notes, build }];
}

/** The families without the specs that are left out or known to be bad. A library that throws gives none. */
export function withExclusions(gpu: Gpu, families: readonly Family[]): Family[] {
  return families.map((family) => {
    function* specs(): Coroutine<CandidateSpec[]> {
      if (gpu.leftOut.has(libraryOf(family.name))) return [];
      const listed = (yield* unlessFailing(gpu, family.name, family.specs())) ?? [];
      return listed.flatMap((spec) => amended(gpu, spec));
    }
    return family.name === 'generated' ? family : { ...family, specs };
  });
}
