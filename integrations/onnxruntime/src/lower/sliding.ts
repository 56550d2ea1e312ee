// ONNX's attributes for sliding windows, which convolution and pooling share.

import { type Dim, invalid, type Pads, type Shape, samePads, show } from '@sinter/core';
import type { LoweredNode, NodeAttributes } from './node.js';

export interface Sliding {
  readonly strides: readonly number[];
  readonly dilations: readonly number[];
  readonly pads: Pads<Dim>;
}

const AUTO_PADS = ['NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER'];

export const autoPadOf = (node: NodeAttributes): string => node.text('auto_pad', 'NOTSET');

export const SLIDING_LIMITS = 'with more than 3 spatial axes';

export function refuseSliding(node: NodeAttributes, spatialAxes: number | undefined): string | false {
  if (!AUTO_PADS.includes(autoPadOf(node))) return `auto_pad is '${autoPadOf(node)}'`;
  if (node.numbers('pads')?.some((count) => count < 0)) return 'it has negative pads';
  return spatialAxes !== undefined && spatialAxes > 3 && `it has ${spatialAxes} spatial axes, and Sinter takes up to 3`;
}

/** ONNX lists all the leading pads, then all the trailing ones. */
export function pairPads<Size extends Dim>(flat: readonly Size[], axes: number): Pads<Size> {
  if (flat.length !== 2 * axes) invalid('pads', `${axes} axes need ${2 * axes} numbers, not ${show(flat)}`);
  return flat.slice(0, axes).map((before, axis) => [before, flat[axes + axis]]);
}

/** The attributes as they are written, whatever auto_pad says. */
export function explicitSliding(node: LoweredNode, window: Shape): Sliding & { readonly pads: Pads } {
  const ones = window.map(() => 1);
  const pads = autoPadOf(node) === 'NOTSET' ? node.numbers('pads') : undefined;
  return {
    strides: node.numbers('strides') ?? ones,
    dilations: node.numbers('dilations') ?? ones,
    pads: pads ? pairPads(pads, window.length) : window.map(() => [0, 0]),
  };
}

/** How `window` slides over the node's first input, [N, C, ...spatial]. */
export function slidingFor(node: LoweredNode, window: Shape): Sliding {
  const { dims } = node.inputs[0];
  if (dims.length !== window.length + 2) {
    invalid('window', `${show(window)} needs an input of rank ${window.length + 2}`);
  }
  const sliding = explicitSliding(node, window);
  const autoPad = autoPadOf(node);
  if (!autoPad.startsWith('SAME')) return sliding;
  return { ...sliding, pads: samePads(dims.slice(2), window, sliding, autoPad === 'SAME_UPPER' ? 'after' : 'before') };
}
