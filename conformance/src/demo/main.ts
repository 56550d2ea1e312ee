// Classifies a photo with a trained ResNet-18 through each of the three frontends.

import { parseArgs } from 'node:util';
import { settings } from '@sinter/runtime';
import { assetsFrom } from '../assets/assets.js';
import { readPhoto } from '../assets/photo.js';
import { RESNET_18_WEIGHTS, SAMPLE_PHOTO } from '../assets/pins.js';
import { Baselines } from '../baselines/baselines.js';
import type { Context } from '../cases/case.js';
import { type InferenceMeasurement, measureInference, prepareInference } from '../cases/inference.js';
import { photoWorkload, Workloads } from '../cases/workloads.js';
import { chooseDevice, runCommand, UserError } from '../command.js';
import { FRONTEND_NAMES, type FrontendName } from '../frontends/frontend.js';
import { RESNET_18 } from '../models/resnet.js';
import { countingFallbacks } from '../outcome.js';
import { ranked, TOLERANCES } from '../parity.js';
import { userPath } from '../paths.js';
import { figure, ratio, scientific, tableOf } from '../report/format.js';

const USAGE = `Usage: npm start [-- PHOTO]

Classifies a photo, or a sample one, through TensorFlow.js, ONNX Runtime and the tensor API.

  --assets FOLDER   read the model and the sample photo from a folder that offline.js wrote`;

const TITLES: Readonly<Record<FrontendName, string>> = {
  tfjs: "TensorFlow.js, with import '@sinter/tfjs'",
  onnxruntime: "ONNX Runtime, with executionProviders: ['sinter']",
  tensor: 'The tensor API, with compile()',
};

const CLASSES_SHOWN = 3;

function linesOf(measured: InferenceMeasurement, labels: readonly string[], place: string, tolerance: number): string {
  const { logits, hostError, time, host } = measured;
  const top = ranked(logits).slice(0, CLASSES_SHOWN);
  const classes = top.map(({ index, probability }) => `${labels[index]} ${(100 * probability).toFixed(1)}%`);
  const verdict = `${hostError <= tolerance ? 'within' : 'NOT within'} ${scientific(tolerance)}`;
  const rows = [
    ['', 'Top classes', classes.join(', ')],
    ['', 'Ran on', place],
    ['', 'Difference', `${scientific(hostError)} from the ${host?.path}, ${verdict}`],
  ];
  if (host) {
    const times = `${figure(time.median)} ms against ${figure(host.milliseconds)} ms`;
    rows.push(['', 'Speed-up', `${ratio(host.milliseconds / time.median)} (${times})`]);
  }
  return tableOf(rows, 'lll');
}

runCommand(async () => {
  const options = { help: { type: 'boolean' }, assets: { type: 'string' } } as const;
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  if (values.help) {
    console.log(USAGE);
    return 0;
  }
  if (positionals.length > 1)
    throw new UserError(`Give one photo, not ${positionals.length}. Quote a name that has spaces.`);

  // The photo comes first, so that a wrong name costs no download.
  const assets = assetsFrom(values.assets);
  const path = positionals.length > 0 ? userPath(positionals[0]) : undefined;
  const pixels = path ? await readPhoto(path, RESNET_18.side) : await assets.photo();
  const { runtime, noGpu } = chooseDevice();
  const { precision } = settings();
  const workload = photoWorkload(await assets.model(), pixels);
  const labels = await assets.labels();
  console.log(`Photo: ${path ?? SAMPLE_PHOTO.credit}`);
  console.log(`Model: ${RESNET_18_WEIGHTS.repository}, in ${precision}`);
  if (noGpu) {
    console.log(`No GPU is in use: ${noGpu}`);
    console.log('All three frontends run on the reference device, which is plain TypeScript: exact, and slow.');
  }

  console.log("\nRunning the hosts' default paths. tfjs's cpu backend takes tens of seconds for a new photo.");
  const shared = { workloads: new Workloads(assets), baselines: new Baselines() };
  const context: Context = { ...shared, onGpu: !noGpu, hostTimes: 'all', profile: false };
  const inferences = FRONTEND_NAMES.map((frontend) => ({ frontend, span: 'host to host' }) as const);
  await Promise.all(inferences.map((inference) => prepareInference(inference, workload, context)));

  const notes = new Set(['Times run from pixels in JavaScript to logits in JavaScript.']);
  let agree = true;
  for (const inference of inferences) {
    console.log(`\n${TITLES[inference.frontend]}`);
    const [measured, fallbacks] = await countingFallbacks(runtime, () =>
      measureInference(inference, workload, context),
    );
    const left =
      fallbacks.length > 0 ? `except ${fallbacks.map(([op]) => op).join(', ')} on the host` : 'with no fallback';
    console.log(linesOf(measured, labels, `${runtime.device.description}, ${left}`, TOLERANCES[precision]));
    agree &&= measured.hostError <= TOLERANCES[precision];
    for (const note of measured.notes ?? []) notes.add(note);
  }
  console.log(`\n${[...notes].join('\n')}`);
  return agree ? 0 : 1;
});
