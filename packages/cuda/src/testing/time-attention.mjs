// Times the attention kernels beside cuDNN's on the GPU, and checks each result against the float32 decomposition.
//
//   npm run build && node packages/cuda/src/testing/time-attention.mjs [part of a layer's name]

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as s from '@sinter/core';
import { cudnnAttention, suitsCudnnAttention } from '../../dist/candidates/attention.js';
import { openCudaDevice } from '../../dist/index.js';
import { attentionKernels, attentionTiling } from '../../dist/kernels/attention.js';
import { Stopwatch } from '../../dist/tuning/stopwatch.js';
import { graphOf, LAYERS, operationsOf, stepOf, TRAINED_LAYERS, trainingGraphOf } from './attention-shapes.mjs';

const TOLERANCES = { float32: 5e-3, float16: 5e-3, bfloat16: 2e-2 };
/** Primes, so that neither the noise nor the elements that are compared follow a stride of the tensors. */
const [NOISE, APART] = [65521, 7];

const cacheDir = mkdtempSync(join(tmpdir(), 'sinter-attention-'));
process.on('exit', () => rmSync(cacheDir, { recursive: true, force: true }));
const [emulate, libraryPath] = [s.EMULATIONS.parse(process.env.SINTER_EMULATE ?? ''), process.env.SINTER_LIBRARY_PATH];
const device = s.complete(openCudaDevice({ index: 0, cacheDir, emulate, libraryPath: libraryPath ?? '' }));
const { gpu, kernels } = device.context;

function* prepare(layer) {
  const [exact, general] = [stepOf(layer), stepOf(layer, new s.ShapeEnv())];
  const generated = (name, step, specialised, stacked) => {
    const tiling = attentionTiling(step.body.outputs[0], stacked);
    const detail = `${16 * tiling.stacked}x${tiling.keys}/${s.dim.hint(tiling.splits)}`;
    return { ...attentionKernels(step.body, specialised, tiling), name: `${name} ${detail}`, step };
  };
  const other = 3 - attentionTiling(exact.body.outputs[0]).stacked;
  const candidates = [
    generated('exact', exact, true),
    generated('other', exact, true, other),
    generated('general', general, false),
    generated('hot general', general, true),
  ];
  if (gpu.versions.cudnn && suitsCudnnAttention(exact.body)) {
    const [spec] = yield* cudnnAttention(gpu, exact.body, true).specs();
    const built = spec && (yield* spec.build());
    if (built) candidates.push({ ...built, name: 'cuDNN', step: exact });
  }
  yield* kernels.prepare(candidates.flatMap((candidate) => candidate.kernels));
  const { main } = yield* s.compileGraph(graphOf(layer, { widen: true }), 'fp32');
  const reference = yield* device.load(main.program);
  return () => measure(layer, candidates, main.inputs, reference);
}

function noiseFor({ dtype, size }) {
  const pool = s.encode(
    Float32Array.from({ length: NOISE }, () => 4 * Math.random() - 2),
    dtype,
  );
  const data = new (s.arrayTypeOf(dtype))(size);
  for (let at = 0; at < size; at += NOISE) data.set(pool.subarray(0, size - at), at);
  const buffer = device.allocate(data.byteLength);
  device.upload(buffer, s.bytesOf(data));
  return buffer;
}

function samplesOf(buffer, size, dtype) {
  const all = new (s.arrayTypeOf(dtype))(size);
  device.download(buffer, s.bytesOf(all));
  const samples = all.slice(0, size / APART).map((_, i) => all[i * APART]);
  return s.decode(samples, dtype);
}

/** The relative error, as text. One that is too large fails the run. */
function verdictOn(actual, expected, dtype) {
  const normOf = (all) => Math.sqrt(all.reduce((total, x) => total + x * x, 0));
  const error = normOf(actual.map((x, i) => x - expected[i])) / normOf(expected);
  const isRight = error <= TOLERANCES[dtype];
  if (!isRight) process.exitCode = 1;
  return `error ${error.toExponential(1)}${isRight ? '' : ' WRONG'}`;
}

function* prepareTraining(layer) {
  function* load(widen, precision, whole) {
    const { main } = yield* s.compileGraph(trainingGraphOf(layer, widen), precision, s.targetWith(whole));
    const executable = yield* device.load(main.program);
    if (whole.length > 0) yield* executable.optimise();
    return { ...main, executable };
  }
  const [fused, reference] = yield* s.together([load(false, 'tf32', device.target.fused), load(true, 'fp32', [])]);
  return () => measureTraining(layer, fused, reference);
}

function measureTraining({ name, dtype, ...sizes }, fused, reference) {
  const { parameters, outputs } = trainingGraphOf({ dtype, ...sizes });
  const [inputs, results] = [parameters.map(noiseFor), outputs.map(({ size }) => device.allocate(4 * size))];
  const argumentsOf = (stage) => [stage.inputs.map((index) => inputs[index]), results];
  reference.executable.run(...argumentsOf(reference));
  const expected = outputs.map(({ size }, i) => samplesOf(results[i], size, 'float32'));
  const times = [0, 1, 2].map(() => fused.executable.profile(...argumentsOf(fused))).at(-1);
  const verdicts = outputs.map(({ size }, i) => verdictOn(samplesOf(results[i], size, dtype), expected[i], dtype));
  console.log(`${name}, ${dtype}: ${times.reduce((a, b) => a + b).toFixed(3)} ms, ${verdicts.join(', ')}`);
  for (const [i, { body }] of fused.program.steps.entries()) {
    const { op } = body.nodes[body.outputs[0]];
    console.log(`  ${(op.form ?? s.nameOf(op)).padEnd(22)} ${times[i].toFixed(4)} ms`);
  }
  for (const { executable } of [fused, reference]) executable.dispose();
  for (const buffer of [...inputs, ...results]) device.free(buffer);
}

function measure(layer, candidates, order, reference) {
  const { parameters, outputs } = graphOf(layer);
  const [inputs, [{ size, dtype }]] = [parameters.map(noiseFor), outputs];
  const output = device.allocate(4 * size);
  reference.run(
    order.map((index) => inputs[index]),
    [output],
  );
  const expected = samplesOf(output, size, 'float32');
  console.log(`${layer.name}, ${dtype}`);
  for (const candidate of candidates) {
    const scratch = device.allocate(s.dim.hint(candidate.scratch) + 1);
    device.upload(output, new Uint8Array(size * s.bytesPer(dtype)).fill(0xff));
    const addresses = [...candidate.step.inputs.map((index) => inputs[index]), output, scratch].map((x) => x.address);
    const launches = kernels.launchesOf(candidate).filter(({ grid }) => grid?.blocks !== 0);
    const stopwatch = new Stopwatch(gpu, launches, addresses);
    s.complete(stopwatch.capture(10));
    const timing = stopwatch.queue(5);
    device.synchronize();
    const milliseconds = Math.min(...timing().runs);
    const speed = `${milliseconds.toFixed(4)} ms ${(operationsOf(layer) / milliseconds / 1e9).toFixed(0).padStart(4)} TFLOP/s`;
    console.log(
      `  ${candidate.name.padEnd(22)} ${speed}, ${verdictOn(samplesOf(output, size, dtype), expected, dtype)}`,
    );
    stopwatch.dispose();
    device.free(scratch);
  }
  reference.dispose();
  for (const buffer of [...inputs, output]) device.free(buffer);
}

console.log(`${device.description}\nA tiling is a warp's queries x a tile's keys / the splits of the keys.`);
const isChosen = ({ name, dtype }) =>
  name.includes(process.argv[2] ?? '') && (dtype === 'float16' || device.target.fused.includes('attend'));
for (const run of s.complete(s.together(LAYERS.filter(isChosen).map(prepare)))) run();
for (const run of s.complete(s.together(TRAINED_LAYERS.filter(isChosen).map(prepareTraining)))) run();
