// A module as text: a line for each layer, with its own variables and its count of parameters.

import { printable, show } from '@sinter/core';
import { Variable } from '../variable.js';
import { isHolder, walk } from './members.js';

/** A module's lines, without its name. */
type Lines = readonly string[];

/** Whether a variable is a parameter that is trained, one that is frozen, or no parameter. */
type Classify = (variable: Variable) => 'trained' | 'frozen' | undefined;

function countsOf(module: object, classify: Classify): string {
  const variables = new Set<Variable>();
  walk(module, (item) => item instanceof Variable && variables.add(item));
  const counts = { trained: 0, frozen: 0 };
  for (const variable of variables) {
    const kind = classify(variable);
    if (kind) counts[kind] += variable.size;
  }
  const all = counts.trained + counts.frozen;
  const frozen = counts.trained === 0 ? ', frozen' : `, ${counts.trained.toLocaleString('en-US')} trainable`;
  return all === 0
    ? ''
    : `: ${all.toLocaleString('en-US')} parameter${all === 1 ? '' : 's'}${counts.frozen > 0 ? frozen : ''}`;
}

/** Neighbours in a list that print alike, such as a transformer's blocks, are printed once. */
function joined(children: readonly (readonly [string, Lines])[]): string[] {
  const runs: { first: string; last: string; count: number; lines: Lines }[] = [];
  for (const [name, lines] of children) {
    const run = runs.at(-1);
    const follows = run?.last.replace(/(?<=^|\.)\d+$/, (index) => `${Number(index) + 1}`) === name;
    if (run && follows && run.lines.join('\n') === lines.join('\n'))
      Object.assign(run, { last: name, count: run.count + 1 });
    else runs.push({ first: name, last: name, count: 1, lines });
  }
  return runs.flatMap(({ first, last, count, lines: [head, ...rest] }) => [
    count > 1 ? `${first}-${last.split('.').at(-1)}: ${count} × ${head}` : `${first}: ${head}`,
    ...rest,
  ]);
}

function linesOf(module: object, classify: Classify, outer: readonly object[]): Lines {
  const own: string[] = [];
  const children: [string, Lines][] = [];
  walk(module, (item, name) => {
    if (item instanceof Variable) own.push(`${name} ${item.dtype}${show(item.shape)}`);
    if (!isHolder(item)) return undefined;
    if (!outer.includes(item)) children.push([name, linesOf(item, classify, [...outer, module])]);
    return 'skip';
  });
  const variables = own.length > 0 ? `(${own.join(', ')})` : '';
  const head = `${module.constructor.name || 'Module'}${variables}${countsOf(module, classify)}`;
  return [head, ...joined(children).map((line) => `  ${line}`)];
}

export const summaryOf = (module: object, classify: Classify): string =>
  linesOf(module, classify, []).map(printable).join('\n');
