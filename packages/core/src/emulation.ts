import { type Grammar, subsetOf } from './setting-values.js';

const CARDS = ['sm_75', 'sm_86', 'sm_89'] as const;
const NAMES = [...CARDS, 'no-pools', 'no-pinning'] as const;

/** An older card for a GPU to act as, or something for it to do without. */
export type Emulation = (typeof NAMES)[number];

/** Reads a list, or the text `sm_75,no-pools`. */
export const EMULATIONS: Grammar<readonly Emulation[]> = {
  expects: `a list of no-pools, no-pinning and at most one of ${CARDS.join(', ')}`,
  parse(given) {
    const names = subsetOf(NAMES, given);
    return CARDS.filter((card) => names?.includes(card)).length <= 1 ? names : undefined;
  },
};
