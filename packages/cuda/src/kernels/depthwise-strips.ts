// A depthwise convolution of images in which a thread walks down a strip a few pixels wide. It keeps the sums of the rows
// that its window covers, so it loads its weights once, and each pixel once for all the rows that need it.

import { axesUpTo, dim, type Graph, keyOf, type OpOf, sizeOf, spatialOf, type Value } from '@sinter/core';
import { DepthwiseThread, type DepthwiseTiling, depthwiseTilings } from './depthwise.js';
import type { Kernel } from './writer.js';

/** Its threads hold many registers, so small blocks fill a multiprocessor best. */
const THREADS = 64;
/** For weights, sums and two rounds of pixels. */
const MAX_REGISTERS = 190;
/** With fewer results than this, a kernel's time is its launch. */
const MIN_RESULTS = 1 << 19;
/** Strips are cut until there are about this many threads. */
const WANTED_THREADS = [1 << 14, 1 << 16];

/** The strips worth trying. They are never a first guess. */
export function depthwiseStrips(contraction: Value): DepthwiseTiling[] {
  const { op, dims, rank, inputs } = contraction;
  if (op.kind !== 'conv' || rank !== 4 || Math.max(...op.dilations) > 1 || op.fill) return [];
  const widest = Math.max(0, ...depthwiseTilings(contraction).map(({ lanes }) => lanes));
  if (widest === 0 || !dim.areNumbers(dims) || sizeOf(dims) < MIN_RESULTS) return [];
  const [[height, width], window] = [spatialOf(dims), spatialOf(inputs[1].shape)];
  const evenly = (length: number, parts: number): number => Math.ceil(length / Math.ceil(parts));
  const open = Math.ceil(window[0] / op.strides[0]);
  const fits = (lanes: number, columns: number): boolean => {
    const pixels = op.strides[0] * ((columns - 1) * op.strides[1] + window[1]);
    return lanes <= widest && lanes * (sizeOf(window) + open * columns + pixels) <= MAX_REGISTERS;
  };
  // biome-ignore format: a table of lanes and columns
  const shapes = [[4, 4], [2, 7], [2, 4], [1, 4]].filter(([lanes, columns]) => fits(lanes, columns));
  const strips = shapes.slice(0, 2).flatMap(([lanes, most]) => {
    const columns = evenly(width, width / most);
    const whole = (dims[0] * Math.ceil(width / columns) * op.groups) / lanes;
    return WANTED_THREADS.map((threads) => ({
      lanes,
      tile: [evenly(height, Math.min(threads / whole, height / (2 * open))), columns],
    }));
  });
  return [...new Map(strips.map((strip) => [keyOf(strip), strip])).values()];
}

/** One kernel for a step whose contraction has such strips, and reads its operands from memory. */
export function depthwiseStripKernel(body: Graph, strip: DepthwiseTiling): Kernel {
  const thread = new DepthwiseThread(body, strip, true, THREADS);
  const { writer, window } = thread;
  const { strides, pads } = thread.op as OpOf<'conv'>;
  const [rows, columns] = strip.tile;
  // At each turn, sums[age] are those of the row of results that was begun so many turns before.
  const open = Math.ceil(window[0] / strides[0]);
  const sums = axesUpTo(open).map(() => axesUpTo(columns).map(() => thread.zeros()));
  const lines = axesUpTo(Math.min(strides[0], window[0]));
  const lineAt = (turn: string, line: number): string => `${turn} * ${strides[0]} + ${line - pads[0][0]}`;
  const load = (turn: string): string[][] =>
    lines.map((line) =>
      axesUpTo((columns - 1) * strides[1] + window[1]).map((i) =>
        thread.loadPixel([lineAt(turn, line), i - pads[1][0]], true),
      ),
    );
  const usesOf = (line: number, pixel: number) =>
    sums.flatMap((row, age) =>
      row.flatMap((own, column) => {
        const [down, across] = [age * strides[0] + line, pixel - column * strides[1]];
        return down < window[0] && across >= 0 && across < window[1]
          ? { sums: own, tap: down * window[1] + across }
          : [];
      }),
    );
  const move = (to: readonly string[], from: readonly string[]): void =>
    writer.line(to.map((name, i) => `${name} = ${from[i] ?? 0};`).join(' '));

  writer.include('mma');
  const pixels = load('0');
  writer.line('#pragma unroll 1');
  writer.block(`for (Int turn = 0; turn < ${rows + open - 1}; ++turn)`, () => {
    const next = load('(turn + 1)');
    for (const line of lines) {
      writer.block(`if (${thread.isInside(lineAt('turn', line), 0)})`, () => {
        for (const [i, pixel] of pixels[line].entries())
          thread.accumulate(writer.variable('const auto', `${pixel}.release()`), usesOf(line, i));
      });
    }
    writer.block(`if (turn >= ${open - 1})`, () =>
      thread.storeSums(sums[open - 1].map((own, column) => thread.sumsAt([`turn - ${open - 1}`, column], own))),
    );
    for (const age of axesUpTo(open).reverse()) move(sums[age].flat(), sums[age - 1]?.flat() ?? []);
    move(pixels.flat(), next.flat());
  });
  return thread.kernel();
}
