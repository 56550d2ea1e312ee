import { readFileSync } from 'node:fs';

const texts = new Map<string, string>();

/**
 * The text of `include/<name>.cuh`. It becomes part of a kernel's source, and so of its key in the caches. A header
 * includes no other: a kernel names all that it needs, in order.
 */
export function headerText(name: string): string {
  let text = texts.get(name);
  if (text === undefined) {
    const guard = `SINTER_${name.toUpperCase().replaceAll('-', '_')}`;
    const file = readFileSync(new URL(`../../include/${name}.cuh`, import.meta.url), 'utf8');
    text = `#ifndef ${guard}\n#define ${guard}\n${file}#endif`;
    texts.set(name, text);
  }
  return text;
}
