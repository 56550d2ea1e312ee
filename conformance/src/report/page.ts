// The report as one HTML page, which loads nothing and has no script.

import type { Section } from '../cases/case.js';
import type { Outcome } from '../outcome.js';
import { frontendChart, headlineChart, sectionChart } from './charts.js';
import { figureLineOf, figuresOf } from './figures.js';
import { detailsIn, headlineOf, verdictOf } from './findings.js';
import { figure, ratio, scientific, spreadOf } from './format.js';
import type { Report } from './json.js';
import { Markup, markup } from './markup.js';
import { type Merged, mergedByMachine } from './merge.js';
import { notesOf, tallyOf } from './text.js';

const STYLE = new Markup(`
:root { color-scheme: light dark; --soft: #8884; --dim: #6e7781; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1180px; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 3rem; border-bottom: 2px solid var(--soft); }
h3 { margin-top: 2.5rem; font-size: 1.3rem; }
h4 { margin: 2rem 0 0.5rem; font-size: 1.05rem; }
svg { display: block; max-width: 100%; height: auto; margin: 1rem 0; border: 1px solid var(--soft); }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-size: 13px; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: 0.3rem 0.6rem; border-bottom: 1px solid var(--soft); text-align: left; vertical-align: top; }
tbody th { font-weight: 400; white-space: nowrap; }
.number { text-align: right; white-space: nowrap; }
small { display: block; color: var(--dim); }
.bad { color: #d1242f; font-weight: 600; }
summary { cursor: pointer; margin: 0.5rem 0; }
`);

/** A heading, and the title of its chart. */
const SECTION_TITLES: Readonly<Record<Section, readonly [string, string?]>> = {
  headline: ['Models against PyTorch'],
  'other-models': ['Other models', 'Speed over torch.compile replayed as a CUDA graph'],
  provider: [
    'Through ONNX Runtime',
    "Speed over the tensor API's, and with runs in flight over that with tensors on the GPU",
  ],
  quantized: ['Models in 8 bits', "Speed over the tensor API's in fp16"],
  kernels: ['Single kernels', "Speed over a copy's bandwidth, and for matmul over PyTorch's"],
  conv3d: ['3D convolutions of U-Net and V-Net', "Speed over PyTorch's"],
  cudnn: ['What cuDNN gains', 'Speed with cuDNN over speed without'],
  gains: ['What tuning, fusion and replay gain', 'Speed with each over speed without'],
  start: ['From the start of a process to its first result'],
  traffic: ['Changing shapes, in a new process with empty caches'],
  language: ['Language and speech models, in a new process with empty caches'],
};

const FRONTEND_TITLES = { tensor: 'The tensor API', tfjs: 'TensorFlow.js', onnxruntime: 'ONNX Runtime' };

/** transformers.js runs on ONNX Runtime. */
const frontendOf = ({ name }: Outcome): string => /-(tensor|tfjs)-\w+$/.exec(name)?.[1] ?? 'onnxruntime';

const small = (lines: readonly (string | undefined)[]) => lines.map((line) => line && markup`<small>${line}</small>`);

function rowOf(outcome: Outcome): Markup {
  const { name, status, reason, error, tolerance, time, host, speedUp, against, goal } = outcome;
  const hosted = host && speedUp ? { name: host.path, milliseconds: host.milliseconds, ratio: speedUp } : undefined;
  const chief = against ?? hosted;
  const its = chief?.milliseconds === undefined ? undefined : `${figure(chief.milliseconds)} ms`;
  const besides = hosted && hosted.name !== chief?.name ? hosted : undefined;
  const details = [besides && `${besides.name} ${figure(besides.milliseconds)} ms (${ratio(besides.ratio)})`];
  const aim = goal && `goal ${ratio(goal.ratio)}: `;
  return markup`<tr><th>${name}</th>
<td class="${status === 'failed' && 'bad'}">${status}${small([reason])}</td>
<td class="number">${error !== undefined && scientific(error)}${small([`of ${scientific(tolerance)}`])}</td>
<td class="number">${time && [figure(time.median), small([`${spreadOf(time)}, n = ${time.runs}`])]}</td>
<td>${chief?.name}${small([its])}</td>
<td class="number ${goal?.met === false && 'bad'}">${chief?.ratio !== undefined && ratio(chief.ratio)}
${small([`${aim ?? ''}${verdictOf(outcome)}`])}</td>
<td>${small([...details, ...detailsIn(outcome), ...figuresOf(outcome).map(figureLineOf)])}</td></tr>`;
}

const tableOf = (outcomes: readonly Outcome[]): Markup => markup`<div class="wide"><table>
<thead><tr><th>Case</th><th>Parity</th><th class="number">Error</th><th class="number">Sinter, ms</th><th>Against</th>
<th class="number">Speed-up</th><th>Also measured</th></tr></thead>
<tbody>${outcomes.map(rowOf)}</tbody></table></div>`;

/** A table that has a failure is never folded away. */
function foldedTableOf(outcomes: readonly Outcome[]): Markup {
  const isOpen = outcomes.length <= 16 || outcomes.some(({ status }) => status === 'failed');
  return markup`<details ${isOpen && 'open'}><summary>${tallyOf(outcomes)}</summary>${tableOf(outcomes)}</details>`;
}

function frontendOn(title: string, outcomes: readonly Outcome[]): Markup | false {
  const sections = Object.entries(SECTION_TITLES).map(([section, [heading, chartTitle]]) => {
    const some = outcomes.filter((outcome) => outcome.section === section);
    const chart = chartTitle && sectionChart(chartTitle, some);
    return some.length > 0 && markup`<h4>${heading}</h4>${chart}${foldedTableOf(some)}`;
  });
  const rest = outcomes.filter(({ section }) => !section || !Object.hasOwn(SECTION_TITLES, section));
  const chart = frontendChart("Sinter's speed over the host's default path and each peer", rest);
  const others = rest.length > 0 && markup`<h4>Parity and speed-up</h4>${chart}${foldedTableOf(rest)}`;
  return outcomes.length > 0 && markup`<h3>${title}</h3>${sections}${others}`;
}

function runOf({ date, arguments: given = [], machine }: Report): Markup {
  const versions = `Node.js ${machine.node}, TensorFlow.js ${machine.tfjs}, ONNX Runtime ${machine.onnxruntime}`;
  return markup`<tr><th>${date}</th><td>${versions}${small([machine.peer])}</td>
<td><code>${['npm run conformance --', ...given].join(' ')}</code></td></tr>`;
}

function machineOn(merged: Merged): Markup {
  const { machine, cases, runs } = merged;
  const ran = cases.filter(({ status }) => status !== 'skipped');
  const skipped = cases.filter(({ status }) => status === 'skipped');
  const frontends = Object.entries(FRONTEND_TITLES).map(([frontend, title]) =>
    frontendOn(
      title,
      ran.filter((outcome) => frontendOf(outcome) === frontend),
    ),
  );
  const noGpu = `No GPU (${machine.noGpu}): Sinter's times are its reference device's, which is built for exactness.`;
  return markup`<h2>${machine.device}</h2>
<p>${machine.cpu}. <span class="${ran.some(({ status }) => status === 'failed') && 'bad'}">${tallyOf(cases)}.</span>
${machine.noGpu && noGpu}</p>
<div class="wide"><table><thead><tr><th>Run</th><th>Versions</th><th>Command</th></tr></thead>
<tbody>${runs.map(runOf)}</tbody></table></div>
${headlineChart(merged)}<p>${headlineOf(cases)}</p>${frontends}
<h3>Notes</h3><ul>${notesOf(cases).map((note) => markup`<li>${note}</li>`)}</ul>
${
  skipped.length > 0 &&
  markup`<details><summary>${skipped.length} skipped</summary>
<ul>${skipped.map(({ name, reason }) => markup`<li>${name}: ${reason}</li>`)}</ul></details>`
}`;
}

export const pageOf = (reports: readonly Report[]): string =>
  markup`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Sinter: parity and speed</title><style>${STYLE}</style></head>
<body><h1>Sinter: parity and speed</h1>
<p>An error is ‖result − reference‖ / ‖reference‖.
A time is a median, shown with its range and its number of runs.
A ratio is taken within one run, and above 1x Sinter is the faster. The line on a bar spans Sinter's quartiles.</p>
${mergedByMachine(reports).map(machineOn)}
</body></html>
`.text;
