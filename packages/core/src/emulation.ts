import { type Grammar, wordOf } from './setting-values.js';

const CARDS = ['sm_75', 'sm_86', 'sm_89'] as const;
const NAMES = [...CARDS, 'no-pools', 'no-pinning'] as const;

/** An older card for a GPU to act as, or something for it to do without. */
export type Emulation = (typeof NAMES)[number];

/** Reads a list, or the text `sm_75,no-pools`. */
export const EMULATIONS: Grammar<readonly Emulation[]> = {
  expects: `a list of no-pools, no-pinning and at most one of ${CARDS.join(', ')}`,
  parse(given) {
    const words = typeof given === 'string' ? given.split(/[\s,]+/).filter(Boolean) : given;
    if (!Array.isArray(words)) return undefined;
    const wanted = new Set(words.map(wordOf));
    const names = NAMES.filter((name) => wanted.has(name));
    return names.length === wanted.size && CARDS.filter((card) => wanted.has(card)).length <= 1 ? names : undefined;
  },
};
