// The seeded requests of the ONNX cases.

import { Tensor } from 'onnxruntime-node';
import { Random } from '../../models/random.js';
import type { FeedKind } from '../job.js';
import type { Request } from '../subject.js';

export interface FeedRequest extends Request {
  readonly feeds: Readonly<Record<string, Tensor>>;
}

type Maker = (random: Random) => FeedRequest;

/** What the tiny models' tables have room for. */
export const TINY_VOCABULARY = 64;

/** The number of tensors that are concatenated, and the shape of each. */
export const partCount = (tiny: boolean): number => (tiny ? 20 : 2000);
export const partShape = (part: number): number[] => [1 + (part % 7), 16];

export const SIGNAL_SHAPE = [64, 64];

const longs = (values: readonly number[], dims: readonly number[]): Tensor =>
  new Tensor('int64', BigInt64Array.from(values, BigInt), dims);

const floats = (random: Random, dims: readonly number[]): Tensor =>
  new Tensor(
    'float32',
    random.array(
      dims.reduce((count, size) => count * size),
      -2,
      2,
    ),
    dims,
  );

/** The first row is the longest, and the others are padded to it. */
function tokens(random: Random, batch: number, length: number, tiny: boolean): FeedRequest {
  const lengths = Array.from({ length: batch }, (_, row) => (row === 0 ? length : random.integer(2, length)));
  const mask = lengths.flatMap((own) => Array.from({ length }, (_, place) => Number(place < own)));
  const ids = mask.map((isReal) => isReal && random.integer(1, (tiny ? TINY_VOCABULARY : 30_000) - 1));
  const dims = [batch, length];
  const feeds = {
    input_ids: longs(ids, dims),
    attention_mask: longs(mask, dims),
    token_type_ids: new Tensor('int64', new BigInt64Array(ids.length), dims),
  };
  return { shape: dims.join('x'), size: ids.length, feeds };
}

const image = (random: Random, height: number, width: number): FeedRequest => ({
  shape: `${height}x${width}`,
  size: height * width,
  feeds: { x: floats(random, [1, 3, height, width]) },
});

/** Piper's ids for a sentence's ends, the blank after each phoneme, a space, and the phonemes that are plain letters. */
const PIPER = { start: 1, end: 2, blank: 0, space: 3, letters: [14, 38] } as const;
const SPACE_SHARE = 0.18;

/** With both scales of noise at 0, equal sentences give equal speech. */
function sentence(random: Random, phonemes: number, lengthScale: number): FeedRequest {
  const phoneme = () => (random.between(0, 1) < SPACE_SHARE ? PIPER.space : random.integer(...PIPER.letters));
  const ids = [
    ...[PIPER.start, ...Array.from({ length: phonemes }, phoneme)].flatMap((id) => [id, PIPER.blank]),
    PIPER.end,
  ];
  const feeds = {
    input: longs(ids, [1, ids.length]),
    input_lengths: longs([ids.length], [1]),
    scales: new Tensor('float32', [0, lengthScale, 0], [3]),
  };
  return { shape: `${phonemes} phonemes`, size: phonemes, feeds };
}

/** Draws again until `draw` gives something new. */
function distinct<Drawn>(draw: (random: Random) => Drawn): (random: Random) => Drawn {
  const seen = new Set<string>();
  return (random) => {
    let drawn = draw(random);
    while (seen.has(`${drawn}`)) drawn = draw(random);
    seen.add(`${drawn}`);
    return drawn;
  };
}

function sentences(tiny: boolean, lengthScale: number): Maker {
  const phonemes = distinct((random) => (tiny ? random.integer(1, 8) : random.integer(15, 130)));
  return (random) => sentence(random, phonemes(random), lengthScale);
}

const MAKERS: Readonly<Record<FeedKind, (tiny: boolean) => Maker>> = {
  tokens: (tiny) => (random) =>
    tokens(random, random.integer(1, tiny ? 3 : 32), random.integer(6, tiny ? 12 : 255), tiny),
  'same-tokens': (tiny) => (random) => (tiny ? tokens(random, 2, 8, tiny) : tokens(random, 16, 128, tiny)),
  images(tiny) {
    const [low, high] = tiny ? [17, 40] : [320, 960];
    const sides = distinct((random) => [random.integer(low, high), random.integer(low, high)] as const);
    return (random) => image(random, ...sides(random));
  },
  'same-images': (tiny) => (random) => (tiny ? image(random, 24, 24) : image(random, 640, 640)),
  sentences: (tiny) => sentences(tiny, 1),
  'slow-sentences': (tiny) => sentences(tiny, 3),
  signal: () => (random) => ({ shape: SIGNAL_SHAPE.join('x'), size: 1, feeds: { x: floats(random, SIGNAL_SHAPE) } }),
  parts: (tiny) => (random) => {
    const parts = Array.from({ length: partCount(tiny) }, (_, part) => [`x${part}`, floats(random, partShape(part))]);
    return { shape: `${parts.length} parts`, size: 1, feeds: Object.fromEntries(parts) };
  },
};

export function requestsOf(kind: FeedKind, count: number, tiny: boolean): FeedRequest[] {
  const make = MAKERS[kind](tiny);
  return Array.from({ length: count }, (_, request) => make(new Random(request)));
}
