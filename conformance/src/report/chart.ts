// Bar charts of ratios, as SVG that stands alone or in the page.

import { ratio } from './format.js';
import { type Markup, markup } from './markup.js';

export interface Bar {
  /** What the ratio is taken against. */
  readonly series: string;
  readonly ratio: number;
  /** The ratios at Sinter's quartiles. */
  readonly range?: readonly [number, number];
}

export interface Chart {
  readonly title: string;
  readonly subtitle?: string;
  readonly rows: readonly { readonly label: string; readonly bars: readonly Bar[] }[];
}

const WIDTH = 860;
const MARGIN = 16;
const BAR = 15;
const GAP = 7;
/** About the width of a character of a label. */
const CHARACTER = 6.6;
/** Beyond this ratio the axis is logarithmic, and bars start at 1. */
const MAX_LINEAR = 6;
/** Okabe and Ito's, which readers with any colour vision can tell apart. */
const COLOURS = ['#0072b2', '#e69f00', '#009e73', '#cc79a7', '#56b4e9', '#d55e00'];

interface Axis {
  readonly ticks: readonly number[];
  readonly origin: number;
  /** From 0 to 1. */
  place(value: number): number;
}

function axisFor(ratios: readonly number[]): Axis {
  const [least, most] = [Math.min(1, ...ratios), Math.max(1, ...ratios)];
  if (most <= MAX_LINEAR) {
    const step = most <= 1.5 ? 0.25 : most <= 3 ? 0.5 : 1;
    const ticks = Array.from({ length: Math.ceil(most / step) + 1 }, (_, i) => i * step);
    return { ticks, origin: 0, place: (value) => value / ticks[ticks.length - 1] };
  }
  const [low, high] = [Math.floor(Math.log10(least)), Math.ceil(Math.log10(most))];
  const ticks = Array.from({ length: high - low + 1 }, (_, i) => Number(`1e${low + i}`));
  return { ticks, origin: 1, place: (value) => (Math.log10(value) - low) / (high - low) };
}

/** It has a background of its own, so that it can be read on a page of any colour. */
export function chartOf({ title, subtitle, rows: given }: Chart): Markup | undefined {
  const rows = given
    .map(({ label, bars }) => ({ label, bars: bars.filter((bar) => bar.ratio > 0 && Number.isFinite(bar.ratio)) }))
    .filter(({ bars }) => bars.length > 0);
  const all = rows.flatMap(({ bars }) => bars);
  if (all.length === 0) return undefined;
  const series = [...new Set(all.map((bar) => bar.series))];
  const colourOf = (name: string): string => COLOURS[series.indexOf(name) % COLOURS.length];
  const axis = axisFor(all.map((bar) => bar.ratio));
  const left = 2 * MARGIN + Math.min(WIDTH / 2, CHARACTER * Math.max(...rows.map(({ label }) => label.length)));
  const xOf = (value: number): number =>
    Math.round(left + Math.min(Math.max(axis.place(value), 0), 1) * (WIDTH - left - 70));

  let y = subtitle ? 52 : 36;
  let x = MARGIN;
  const legend = (series.length > 1 ? series : []).map((name) => {
    const width = 30 + CHARACTER * name.length;
    if (x + width > WIDTH) [x, y] = [MARGIN, y + 18];
    x += width;
    return markup`<rect x="${x - width}" y="${y}" width="10" height="10" fill="${colourOf(name)}"/>
<text x="${x - width + 15}" y="${y + 9}">${name}</text>`;
  });
  y += legend.length > 0 ? 24 : 6;
  const top = y;

  function barOf({ series: name, ratio: value, range: [low, high] = [value, value] }: Bar): Markup {
    const [from, to] = [xOf(axis.origin), xOf(value)].sort((a, b) => a - b);
    y += BAR;
    return markup`<rect x="${from}" y="${y - BAR}" width="${to - from}" height="${BAR - 2}" fill="${colourOf(name)}"/>
<path d="M${xOf(low)} ${y - 8.5}H${xOf(high)}" stroke="#1b1f24" stroke-width="1.5"/>
<text x="${Math.max(to, xOf(high)) + 5}" y="${y - 4}" stroke="#fff" stroke-width="4" paint-order="stroke"
>${ratio(value)}</text>`;
  }
  const body = rows.map(({ label, bars }) => {
    y += GAP;
    const middle = y + (bars.length * BAR) / 2 + 3;
    return markup`<text x="${left - MARGIN / 2}" y="${middle}" text-anchor="end">${label}</text>${bars.map(barOf)}`;
  });
  const grid = axis.ticks.map((tick) => {
    const colour = tick === 1 ? '#1b1f24' : '#dfe3e8';
    return markup`<path d="M${xOf(tick)} ${top}V${y + GAP}" stroke="${colour}"/>
<text x="${xOf(tick)}" y="${y + GAP + 15}" text-anchor="middle" fill="#57606a">${tick}x</text>`;
  });
  const height = y + 36;
  return markup`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" role="img"
font-family="system-ui, sans-serif" font-size="12" fill="#1b1f24"><title>${title}</title>
<rect width="${WIDTH}" height="${height}" rx="6" fill="#fff"/>
<text x="${MARGIN}" y="26" font-size="15" font-weight="600">${title}</text>
${subtitle && markup`<text x="${MARGIN}" y="44" fill="#57606a">${subtitle}</text>`}
${legend}${grid}${body}</svg>`;
}
