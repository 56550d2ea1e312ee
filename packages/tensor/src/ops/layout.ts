import { invalid, quoted, sameShape, show, toChannelsFirst, toChannelsLast, type Value } from '@sinter/core';

/**
 * Where the channels of images and filters lie. `channels-first` is PyTorch's: images are [N, C, H, W] and filters
 * [K, C, H, W]. With `channels-last` they are [N, H, W, C] and [K, H, W, C].
 */
export type Layout = 'channels-first' | 'channels-last';

interface Conversions {
  /** To core's layout, which is channels-last. */
  readonly enter: (x: Value) => Value;
  readonly leave: (x: Value) => Value;
}

const same = (x: Value): Value => x;

export function conversionsOf(op: string, layout: Layout = 'channels-first'): Conversions {
  if (layout === 'channels-first') return { enter: toChannelsLast, leave: toChannelsFirst };
  if (layout === 'channels-last') return { enter: same, leave: same };
  return invalid(op, `the layout must be 'channels-first' or 'channels-last', not ${quoted(layout)}`);
}

export function checkPerChannel(op: string, name: string, vector: Value, channels: number): Value {
  if (sameShape(vector.shape, [channels])) return vector;
  return invalid(op, `the ${name} must be [${channels}], one for each channel, not ${show(vector.shape)}`);
}
