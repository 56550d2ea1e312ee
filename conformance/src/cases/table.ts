// Every case. A new kind of case, such as training, is a function like `inferenceCase` that gives a `Case`.

import { PRECISIONS } from '@sinter/core';
import { BENCHMARKS } from '../benchmarks/table.js';
import { FRONTEND_NAMES } from '../frontends/frontend.js';
import { LANGUAGE_CASES } from '../language/table.js';
import type { Architecture } from '../models/model.js';
import { RESNET_50 } from '../models/resnet.js';
import { TRAFFIC_CASES } from '../traffic/table.js';
import type { Case } from './case.js';
import { inferenceCase } from './inference.js';
import { ONNX_CASES } from './onnx/table.js';
import { TFJS_CASES } from './tfjs-table.js';
import type { Workloads } from './workloads.js';

/** Odd sizes, so that channels need padding and strides do not divide the image. */
export const SMALL_BASIC: Architecture = { block: 'basic', depths: [1, 2, 1], width: 6, classes: 37, side: 45 };
export const SMALL_BOTTLENECK: Architecture = {
  block: 'bottleneck',
  depths: [2, 1, 1],
  width: 8,
  classes: 40,
  side: 32,
};

const everyFrontendAndPrecision = FRONTEND_NAMES.flatMap((frontend) =>
  PRECISIONS.map((precision) => ({ frontend, precision })),
);

const small = [SMALL_BASIC, SMALL_BOTTLENECK].flatMap((architecture) =>
  everyFrontendAndPrecision.map((row) =>
    inferenceCase({
      ...row,
      subject: `small-${architecture.block}`,
      workload: (workloads) => workloads.seeded(architecture, 3),
      span: 'host to host',
      small: true,
    }),
  ),
);

const photo = everyFrontendAndPrecision.map((row) =>
  inferenceCase({
    ...row,
    subject: 'photo-resnet18',
    workload: (workloads) => workloads.photo(),
    span: 'host to host',
  }),
);

const resnet50 = [
  { batch: 1, timesCpuProvider: 10 },
  { batch: 64, timesCpuProvider: 80 },
].flatMap(({ batch, timesCpuProvider }) => {
  const subject = `infer-resnet50-${batch}`;
  const shared = { subject, workload: (workloads: Workloads) => workloads.seeded(RESNET_50, batch), needsGpu: true };
  return [
    inferenceCase({
      ...shared,
      frontend: 'onnxruntime',
      precision: 'tf32',
      span: 'host to host',
      stalls: true,
      goal: { against: 'host', ratio: timesCpuProvider },
    }),
    inferenceCase({
      ...shared,
      frontend: 'tfjs',
      precision: 'tf32',
      span: 'on the device',
      peer: { case: `${subject}-tf32`, way: 'eager' },
      goal: { against: 'peer', ratio: 1 },
    }),
  ];
});

export const CASES: readonly Case[] = [
  ...small,
  ...photo,
  ...resnet50,
  ...TFJS_CASES,
  ...ONNX_CASES,
  ...BENCHMARKS,
  ...TRAFFIC_CASES,
  ...LANGUAGE_CASES,
];
