// Every benchmark. A twin comes before the cases that name it, and what is slow to load comes early.

import { type Policy, type Precision, type Shape, sizeOf } from '@sinter/core';
import type { Way } from '../baselines/peers.js';
import type { Case } from '../cases/case.js';
import { exported } from '../models/exported.js';
import { type Benchmark, type BenchmarkRow, benchmarkOf } from './benchmark.js';
import type { ModelWork } from './models.js';
import { type OpWork, opJob } from './ops.js';
import { startBenchmark } from './start.js';
import { inferenceJob, trainingJob } from './tensor-jobs.js';

type Mode = 'infer' | 'train';

const BOTH: readonly Precision[] = ['tf32', 'fp16'];

function modelRow(mode: Mode, work: ModelWork): BenchmarkRow {
  const { model, batch, precision, tiny } = work;
  return {
    name: `${mode}-${tiny ? `tiny-${model}` : `${model}-${batch}`}-tensor-${precision}`,
    key: `${mode}-${tiny ? 'tiny_' : ''}${model}-${batch}`,
    precision,
    needsGpu: !tiny,
    open: async () => (mode === 'train' ? trainingJob : inferenceJob)(work),
  };
}

function opRow(subject: string, work: OpWork): BenchmarkRow {
  const { op, shapes, precision } = work;
  return {
    name: `${subject}-tensor-${precision}`,
    key: `op-${op}-${shapes.map((shape) => shape.join('x'))}`,
    precision,
    needsGpu: sizeOf(shapes[0]) > 2 ** 12,
    open: async () => opJob(work),
  };
}

function againstPeer(row: BenchmarkRow, way: Way, ratio?: number, also?: readonly Way[]): BenchmarkRow {
  const goal: Case['goal'] = ratio === undefined ? undefined : { against: 'peer', ratio };
  return { ...row, peer: { case: `${row.key}-${row.precision}`, way, also }, goal };
}

/** The same work with a setting changed. */
const hindered = (row: BenchmarkRow, section: Case['section'], label: string, settings: Partial<Policy>) => ({
  ...row,
  name: `no-${label}-${row.name}`,
  section,
  settings,
  twin: row.name,
});

const worksOf = (model: ModelWork['model'], batches: readonly number[], precisions = BOTH): ModelWork[] =>
  batches.flatMap((batch) => precisions.map((precision) => ({ model, batch, precision })));

const INFERENCE = [...worksOf('resnet50', [1, 64]), ...worksOf('bert', [1, 32]), ...worksOf('unet3d', [1])];
const TRAINING = [
  ...worksOf('resnet50', [64], ['tf32', 'bf16']),
  ...worksOf('lstm', [64], ['tf32']),
  ...worksOf('mnist', [128], ['tf32']),
  ...worksOf('gpt2', [8], ['bf16']),
  ...worksOf('unet3d', [1], ['bf16']),
];

const headline = [
  ...[...INFERENCE, ...worksOf('convnext', [32], ['fp16']), ...worksOf('efficientnet', [32], ['fp16'])].map((work) =>
    againstPeer(modelRow('infer', work), 'compiled_graph', 1.05, ['eager']),
  ),
  ...TRAINING.map((work) =>
    againstPeer(modelRow('train', work), 'compiled_graph', work.model === 'gpt2' ? 1.1 : 1.05, ['eager', 'graph']),
  ),
];

const otherModels = [...worksOf('mobilenetv2', [1, 64], ['fp16']), ...worksOf('vit', [1, 64], ['fp16'])].map((work) =>
  againstPeer(modelRow('infer', work), 'compiled_graph', 1),
);

const SQUARE = [8192, 8192];
const matmuls = BOTH.map((precision) => ({
  ...againstPeer(opRow('matmul-8192', { op: 'matmul', shapes: [SQUARE, SQUARE], precision }), 'graph', 0.97),
  amount: { operations: 2 * 8192 ** 3 },
}));

/** Each op, with its operands and how many times it must read or write the large one's bytes. */
const streaming = (rows: number, width: number): [OpWork['op'], Shape[], number][] => {
  const [matrix, vector] = [[rows, width], [width]];
  return [
    ['add_relu', [matrix, matrix], 3],
    ['bias_gelu', [matrix, vector], 2],
    ['sum_rows', [matrix], 1],
    ['sum_columns', [matrix], 1],
    ['mean_square', [matrix], 1],
    ['layer_norm', [matrix, vector, vector], 2],
    ['softmax', [matrix], 2],
  ];
};

const dashed = (op: string): string => op.replace('_', '-');

const bandwidth = streaming(2 ** 15, 2 ** 12).flatMap(([op, shapes, passes]) =>
  BOTH.map(
    (precision): BenchmarkRow => ({
      ...opRow(`kernel-${dashed(op)}`, { op, shapes, precision, burst: 16 }),
      amount: { bytes: passes * sizeOf(shapes[0]) * (precision === 'tf32' ? 4 : 2) },
      goal: { against: 'peak', ratio: 0.8 },
    }),
  ),
);

/** A convolution's three directions. An even filter strides by its own size. */
function directionsOf(
  subject: string,
  volume: Shape,
  [inputs, outputs, size]: Shape,
  precisions: readonly Precision[],
) {
  const x = [1, ...volume, inputs];
  const w = [outputs, size, size, size, inputs];
  const dy = [1, ...volume.map((side) => (size % 2 ? side : side / size)), outputs];
  const amount = { operations: 2 * sizeOf(dy) * sizeOf(w.slice(1)) };
  const directions = [
    { name: 'forward', op: 'conv', shapes: [x, w] },
    { name: 'data', op: 'conv_data', shapes: [x, w, dy] },
    { name: 'filter', op: 'conv_filter', shapes: [x, w, dy] },
  ] as const;
  return directions.flatMap(({ name, ...work }) =>
    precisions.map((precision) => ({ ...opRow(`conv3d-${subject}-${name}`, { ...work, precision }), amount })),
  );
}

const convolutions = [
  directionsOf('unet-32', [128, 128, 128], [32, 32, 3], BOTH),
  directionsOf('unet-128', [32, 32, 32], [128, 128, 3], BOTH),
  directionsOf('vnet-16', [64, 128, 128], [16, 16, 5], BOTH),
  directionsOf('vnet-64', [16, 32, 32], [64, 64, 5], BOTH),
  directionsOf('vnet-down', [64, 128, 128], [16, 32, 2], BOTH),
].flatMap((rows) => rows.map((row) => againstPeer(row, 'graph')));

const layerKinds = (subject: string, images: Shape, channels = images[3]): BenchmarkRow[] => {
  const kinds: [OpWork['op'], Shape[]][] = [
    ['conv', [images, [channels, 3, 3, channels]]],
    ['batch_norm', [images, [channels], [channels]]],
    ['average_pool', [images]],
    ['max_pool', [images]],
    ['lrn', [images]],
  ];
  return kinds.map(([op, shapes]) => opRow(`${subject}-${dashed(op)}`, { op, shapes, precision: 'tf32', burst: 4 }));
};

const cudnn = [
  ...layerKinds('layer', [64, 56, 56, 128]),
  { ...modelRow('infer', worksOf('lstm', [64])[0]), name: 'layer-lstm-tensor-tf32' },
].flatMap((row) => [row, hindered(row, 'cudnn', 'cudnn', { cudnn: false })]);

const HINDRANCES = {
  tuning: { algorithm: 'heuristic' },
  fusion: { fusion: false },
  replay: { replay: false },
} as const;

const gains = [
  modelRow('infer', { model: 'resnet50', batch: 1, precision: 'fp16' }),
  modelRow('infer', { model: 'bert', batch: 32, precision: 'fp16' }),
  modelRow('train', { model: 'resnet50', batch: 64, precision: 'bf16' }),
].flatMap((row) => Object.entries(HINDRANCES).map(([label, settings]) => hindered(row, 'gains', label, settings)));

function providerRow(work: ModelWork): BenchmarkRow {
  const twin = modelRow('infer', work);
  const file = () => exported(`seeded_${work.model}_${work.precision}`, work.tiny ?? false);
  return {
    ...twin,
    name: twin.name.replace('infer-', 'resident-').replace('-tensor-', '-onnxruntime-'),
    twin: twin.name,
    goal: { against: 'twin', ratio: 1 / 1.1, milliseconds: 0.1 },
    prepare: file,
    open: async () => (await import('./provider-job.js')).providerJob(work, (await file()).model),
  };
}

/** A file in float32 under `precision: 'fp16'`. */
function narrowedProviderRow(work: ModelWork): BenchmarkRow {
  const { name, twin: _, goal: __, ...row } = providerRow(work);
  return { ...row, name: name.replace('-onnxruntime-tf32', '-float32-file-onnxruntime-fp16'), precision: 'fp16' };
}

/** A file in QDQ form, against the tensor API in fp16. Its tolerance is twice the CPU provider's error on that file. */
function quantizedRow(work: ModelWork, ratio: number, tolerance: number): BenchmarkRow {
  const file = () => exported(`seeded_${work.model}_${work.precision}_int8`, false);
  return {
    ...modelRow('infer', work),
    name: `resident-${work.model}-${work.batch}-int8-onnxruntime-${work.precision}`,
    twin: modelRow('infer', { ...work, precision: 'fp16' }).name,
    goal: { against: 'twin', ratio },
    tolerance,
    prepare: file,
    open: async () => (await import('./provider-job.js')).providerJob(work, (await file()).model),
  };
}

/** From host to host with several runs in flight, against the same session with its tensors on the GPU. */
function overlappedRow(work: ModelWork): BenchmarkRow {
  const resident = providerRow(work);
  const file = () => exported(`seeded_${work.model}_${work.precision}`, false);
  return {
    ...resident,
    name: resident.name.replace('resident-', 'overlapped-'),
    twin: resident.name,
    goal: { against: 'twin', ratio: 0.8 },
    open: async () => (await import('./provider-job.js')).overlappedJob(work, (await file()).model),
  };
}

function startRow(work: ModelWork, caches: 'empty' | 'warm', milliseconds: number): Benchmark {
  const { name, ...row } = modelRow('infer', work);
  const goal = { against: 'limit', milliseconds, ratio: 1 } as const;
  const head = { ...row, name: name.replace('infer', `start-${caches}`), section: 'start' as const };
  return startBenchmark(work.tiny ? { ...head, section: undefined } : { ...head, goal }, work, caches === 'warm');
}

const tinyOf = (model: ModelWork['model'], precision: Precision): ModelWork => ({
  model,
  batch: model === 'unet3d' ? 1 : 4,
  precision,
  tiny: true,
});

const tiny = [
  ...(['resnet50', 'bert', 'unet3d', 'mobilenetv2', 'efficientnet', 'convnext', 'vit'] as const).map((model) =>
    modelRow('infer', tinyOf(model, 'fp32')),
  ),
  modelRow('infer', tinyOf('bert', 'fp16')),
  ...(['resnet50', 'lstm', 'mnist', 'gpt2', 'unet3d'] as const).map((model) =>
    modelRow('train', { ...tinyOf(model, 'fp32'), batch: 4 }),
  ),
  modelRow('train', tinyOf('resnet50', 'bf16')),
  ...streaming(24, 40).map(([op, shapes]) => opRow(`kernel-tiny-${dashed(op)}`, { op, shapes, precision: 'fp32' })),
  ...directionsOf('tiny-5', [4, 6, 6], [2, 3, 5], ['fp32']),
  ...directionsOf('tiny-down', [4, 6, 6], [2, 3, 2], ['fp32']),
  ...layerKinds('layer-tiny', [2, 7, 7, 8]),
];

const within = (section: Case['section'], rows: readonly BenchmarkRow[]): Benchmark[] =>
  rows.map((row) => benchmarkOf({ ...row, section }));

export const BENCHMARKS: readonly Benchmark[] = [
  ...within('headline', headline),
  ...within('other-models', otherModels),
  ...within('gains', gains),
  ...within('kernels', [...matmuls, ...bandwidth]),
  ...within('conv3d', convolutions),
  ...within('cudnn', cudnn),
  startRow(INFERENCE[0], 'empty', 5000),
  startRow(INFERENCE[0], 'warm', 3000),
  ...tiny.map(benchmarkOf),
  startRow(tinyOf('resnet50', 'tf32'), 'empty', 5000),
  ...within('provider', INFERENCE.map(providerRow)),
  ...within(
    'provider',
    [...worksOf('resnet50', [1, 64], ['tf32']), ...worksOf('bert', [1, 32], ['tf32'])].map(narrowedProviderRow),
  ),
  ...within(
    'provider',
    [...worksOf('resnet50', [64], ['fp16']), ...worksOf('bert', [32], ['fp16'])].map(overlappedRow),
  ),
  ...within('quantized', [
    quantizedRow({ model: 'resnet50', batch: 64, precision: 'tf32' }, 1.3, 0.04),
    quantizedRow({ model: 'bert', batch: 32, precision: 'fp16' }, 1.2, 0.06),
  ]),
];
