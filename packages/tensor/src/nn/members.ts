// What a module holds: directly, or through arrays, maps, sets and plain objects.

import { isRecord } from '../tree.js';

/** Symbols, so that they cannot clash with the properties of a subclass. */
export const MEMBERS = Symbol('members');
export const SET_MEMBER = Symbol('setMember');

type Members = Iterable<readonly [unknown, unknown]>;

/** A module, which says for itself what it holds. */
interface Holder {
  [MEMBERS](): Members;
  [SET_MEMBER](key: unknown, member: unknown): void;
}

export const isHolder = (item: object): item is Holder => MEMBERS in item;

/** What an object holds, with the part that each member adds to a name. */
export function membersOf(item: object): Members {
  if (isHolder(item)) return item[MEMBERS]();
  if (item instanceof Map || Array.isArray(item)) return item.entries();
  if (item instanceof Set) return [...item].entries();
  return isRecord(item) ? Object.entries(item) : [];
}

/** One place in which an object is held. */
export interface Place {
  readonly holder: object;
  readonly key: unknown;
}

export function setMember({ holder, key }: Place, member: unknown): void {
  if (isHolder(holder)) holder[SET_MEMBER](key, member);
  else if (holder instanceof Map) holder.set(key, member);
  else if (holder instanceof Set) {
    const members = [...holder].with(key as number, member);
    holder.clear();
    for (const each of members) holder.add(each);
  } else Object.assign(holder, { [String(key)]: member });
}

/**
 * Visits every object under `root` by each of its names, but never goes round a cycle, nor into an object for which
 * `visit` gives `'skip'`.
 */
export function walk(root: object, visit: (item: object, name: string, place: Place) => unknown): void {
  const path = new Set<object>();
  const enter = (holder: object, prefix: string): void => {
    path.add(holder);
    for (const [key, item] of membersOf(holder)) {
      if (typeof item !== 'object' || item === null || path.has(item)) continue;
      const name = prefix + String(key);
      if (visit(item, name, { holder, key }) !== 'skip') enter(item, `${name}.`);
    }
    path.delete(holder);
  };
  enter(root, '');
}
