// Graphs as text, for tests and for the setting `debug`.

import type { DType } from './dtype.js';
import { type Graph, inOrder } from './graph.js';
import { nameOf, type Op } from './op.js';
import * as dim from './symbolic/dim.js';
import type { SymbolicType, Value } from './value.js';

const shortNameOf = (dtype: DType): string => dtype.replace('float', 'f').replace('uint', 'u').replace('int', 'i');

export const printType = ({ dtype, dims }: SymbolicType): string => `${shortNameOf(dtype)}[${dims.join(',')}]`;

/** Attributes that a name says already, or that are too long to show. */
const UNPRINTED = ['kind', 'name', 'reducer', 'body', 'source', 'table'];
const DEFAULTS: Readonly<Record<string, unknown>> = { math: 'auto', groups: 1, clamp: 'none', zeroRows: 'none' };
const NEUTRAL_ITEMS: Readonly<Record<string, number>> = { steps: 1, strides: 1, dilations: 1, starts: 0, pads: 0 };

function printData(data: unknown): string {
  if (Array.isArray(data)) return `[${data.map(printData).join(',')}]`;
  return typeof data === 'string' && !/^\w+$/.test(data) ? JSON.stringify(data) : String(data);
}

/** Those that differ from their defaults. A flag that is set is just its name. */
const attributesOf = (op: object): string[] =>
  Object.entries(op).flatMap(([name, data]: [string, unknown]) => {
    if (UNPRINTED.includes(name) || data === undefined || data === false || data === DEFAULTS[name]) return [];
    if (data === true) return [name];
    if (Array.isArray(data)) {
      if (data.flat().every((item) => item === NEUTRAL_ITEMS[name])) return [];
    } else if (typeof data === 'object' && data !== null && !dim.isSymbolic(data)) return attributesOf(data);
    return [`${name}=${printData(data)}`];
  });

const isScalarConstant = (op: Op): op is Extract<Op, { kind: 'literal' | 'size' }> =>
  op.kind === 'literal' || op.kind === 'size';

/** One line for each value, such as `%2 = add %1, 0.5 : f16[n,8]`, in the order in which they were made. */
export function printGraph({ parameters, outputs }: Graph): string {
  const values = [...new Set([...parameters, ...inOrder(outputs)])].filter(({ op }) => !isScalarConstant(op));
  const numbers = new Map(values.map((value, i) => [value, i]));
  const operand = (value: Value): string =>
    isScalarConstant(value.op) ? String(value.op.value) : `%${numbers.get(value)}`;
  const lines = values.map((value) => {
    const { op, inputs } = value;
    const attributes = op.kind === 'parameter' ? [] : attributesOf(op);
    const words = [
      op.kind === 'parameter' ? op.role : nameOf(op),
      inputs.map(operand).join(', '),
      attributes.length > 0 ? `{${attributes.join(' ')}}` : '',
    ];
    return `${operand(value)} = ${words.filter(Boolean).join(' ')} : ${printType(value)}`;
  });
  return [...lines, `return ${outputs.map(operand).join(', ')}`].join('\n');
}
