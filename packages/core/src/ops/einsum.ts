import { invalid } from '../errors.js';
import { batchedMatmul } from '../primitives/contractions.js';
import { mul } from '../primitives/elementwise.js';
import { reshape, transpose } from '../primitives/views.js';
import { show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim, Dims } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { sum } from './statistics.js';

/** A tensor, and a letter for each of its axes. */
interface Term {
  readonly value: Value;
  readonly labels: readonly string[];
}

const sizesOf = ({ value, labels }: Term, wanted: readonly string[]): Dims =>
  wanted.map((label) => value.dims[labels.indexOf(label)]);

function arranged({ value, labels }: Term, wanted: readonly string[]): Value {
  const order = wanted.map((label) => labels.indexOf(label));
  return transpose(value, order);
}

/** Sums the axes that are not `needed`. */
function keeping({ value, labels }: Term, needed: readonly string[]): Term {
  const axes = labels.flatMap((label, axis) => (needed.includes(label) ? [] : [axis]));
  return { value: sum(value, axes), labels: labels.filter((label) => needed.includes(label)) };
}

/** Multiplies two terms as one batched matmul, summing the shared axes that are not `needed`. */
function contract(first: Term, second: Term, needed: readonly string[]): Term {
  const [a, b] = [keeping(first, [...needed, ...second.labels]), keeping(second, [...needed, ...first.labels])];
  const shared = a.labels.filter((label) => b.labels.includes(label));
  const batch = shared.filter((label) => needed.includes(label));
  const depth = shared.filter((label) => !needed.includes(label));
  const [rows, columns] = [a, b].map(({ labels }) => labels.filter((label) => !shared.includes(label)));
  const asMatrices = (term: Term, groups: readonly string[][]): Value => {
    const shape = groups.map((group) => dim.product(sizesOf(term, group)));
    return reshape(arranged(term, groups.flat()), shape);
  };
  const [left, right] = [asMatrices(a, [batch, rows, depth]), asMatrices(b, [batch, depth, columns])];
  const product = left.dims[2] === 1 ? mul(left, right) : batchedMatmul(left, right);
  const shape = [...sizesOf(a, [...batch, ...rows]), ...sizesOf(b, columns)];
  return { value: reshape(product, shape), labels: [...batch, ...rows, ...columns] };
}

function parse(equation: string, operands: readonly Value[]): { terms: Term[]; output: string[] } {
  const reject = (problem: string): never =>
    invalid('einsum', `${problem} ('${equation}' of ${operands.map(({ dims }) => show(dims)).join(', ')})`);
  const sides = /^([a-z,]*)->([a-z]*)$/i.exec(equation.replace(/\s/g, ''));
  if (!sides) return reject("the equation must be letters and commas, then '->', then letters");
  const [inputs, output] = [sides[1].split(',').map((letters) => [...letters]), [...sides[2]]];
  if (inputs.length !== operands.length || inputs.some((labels, i) => labels.length !== operands[i].rank)) {
    reject('each operand needs one letter for each axis');
  }
  if ([...inputs, output].some((labels) => new Set(labels).size < labels.length)) reject('a letter repeats in a term');
  const sizes = new Map<string, Dim>();
  const terms = operands.map((value, i) => ({ value, labels: inputs[i] }));
  for (const { value, labels } of terms) {
    for (const [axis, label] of labels.entries()) {
      if (!dim.equal(sizes.get(label) ?? value.dims[axis], value.dims[axis])) reject(`'${label}' has two sizes`);
      sizes.set(label, value.dims[axis]);
    }
  }
  if (!output.every((label) => sizes.has(label))) reject('the output has a letter that no operand has');
  return { terms, output };
}

/** An Einstein sum with an explicit output, such as 'bij,bjk->bik'. Operands are contracted from left to right. */
export function einsum(equation: string, operands: readonly Value[]): Value {
  const { terms, output } = parse(equation, operands);
  const neededAfter = (i: number): string[] => [...output, ...terms.slice(i + 1).flatMap(({ labels }) => labels)];
  const product = terms.reduce((total, term, i) => contract(total, term, neededAfter(i)));
  return arranged(keeping(product, output), output);
}
