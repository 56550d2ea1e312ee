// Operators that move elements between an image's pixels and its channels.

import {
  axesUpTo,
  depthToSpace,
  dim,
  equalDims,
  fold,
  invalid,
  placesOf,
  reshape,
  show,
  sizeOf,
  slidingOf,
  toChannelsFirst,
  toChannelsLast,
  transpose,
  type Value,
} from '@sinter/core';
import type { LoweredNode, Rules } from './node.js';
import { explicitSliding } from './sliding.js';

function blockOf(op: string, node: LoweredNode): number {
  const block = node.number('blocksize', 0);
  if (node.inputs[0].rank !== 4 || block < 1) invalid(op, 'it takes [N, C, H, W] and a positive blocksize');
  return block;
}

function toSpace(node: LoweredNode): Value {
  const block = blockOf('depthToSpace', node);
  const x = toChannelsLast(node.inputs[0]);
  if (node.text('mode', 'DCR') === 'DCR') return toChannelsFirst(depthToSpace(x, block));
  // CRD has each channel's block together.
  const blocks = reshape(x, [dim.product(x.dims.slice(0, 3)), dim.floorDiv(x.dims[3], block ** 2), block ** 2]);
  return toChannelsFirst(depthToSpace(reshape(transpose(blocks, [0, 2, 1]), x.dims), block));
}

function toDepth(node: LoweredNode): Value {
  const block = blockOf('spaceToDepth', node);
  const x = toChannelsLast(node.inputs[0]);
  const [batch, height, width, channels] = x.dims;
  const [rows, columns] = [dim.floorDiv(height, block), dim.floorDiv(width, block)];
  const blocks = transpose(reshape(x, [batch, rows, block, columns, block, channels]), [0, 1, 3, 2, 4, 5]);
  return toChannelsFirst(reshape(blocks, [batch, rows, columns, dim.mul(block * block, channels)]));
}

function columnsToImage(node: LoweredNode): Value {
  const [x] = node.inputs;
  const [spatial, window] = [node.sizes(1) ?? [], node.integers(2) ?? []];
  const sliding = slidingOf('col2im', window, explicitSliding(node, window));
  const [batch, channels] = [x.dims[0], dim.floorDiv(x.dims[1] ?? 0, sizeOf(window))];
  const places = placesOf('col2im', [batch, ...spatial, channels], window, sliding);
  if (!equalDims(x.dims, [batch, dim.mul(channels, sizeOf(window)), dim.product(places)])) {
    invalid('col2im', `the input is not ${show(places)} blocks of ${show(window)}`);
  }
  const [taps, count] = [axesUpTo(window.length).map((axis) => 2 + axis), window.length];
  const order = [0, ...taps.map((axis) => axis + count), ...taps, 1];
  return toChannelsFirst(fold(transpose(reshape(x, [batch, channels, ...window, ...places]), order), spatial, sliding));
}

export const BLOCKS: Rules = {
  DepthToSpace: {
    refuse: (node) => !['DCR', 'CRD'].includes(node.text('mode', 'DCR')) && `its mode is '${node.text('mode', '')}'`,
    lower: toSpace,
  },
  SpaceToDepth: { lower: toDepth },
  Col2Im: {
    except: 'on bool',
    refuse: (node) => node.dtype === 'bool' && 'its input is bool',
    pins: 'the shape of a block',
    hostInputs: [1, 2],
    lower: columnsToImage,
  },
};
