// The cases of tfjs alone: published models, and training. Each kind has a small one that the reference device runs.

import { RESNET_50 } from '../models/resnet.js';
import { BLAZEFACE, CENTERNET, MOBILENET_V2, MOVENET } from '../models/trained.js';
import type { Case } from './case.js';
import { mnistCase, uNetCase } from './fit-outcome.js';
import { type FitSpeed, fitSpeedCase } from './fit-speed.js';
import { steadyCase } from './fit-steady.js';
import { trainedCases } from './trained.js';

const portraits = [BLAZEFACE, MOVENET, CENTERNET, MOBILENET_V2].flatMap((model) =>
  trainedCases(model, ['fp32', 'tf32'], model !== BLAZEFACE),
);

export const TRAINING_WORKS: readonly (Omit<FitSpeed, 'subject'> & { readonly model: string })[] = [
  {
    model: 'mnist',
    network: { kind: 'convnet', width: 32 },
    batchSize: 128,
    stepsPerEpoch: 100,
    epochs: 3,
    reduced: { network: { kind: 'convnet', width: 8 }, batchSize: 2, description: 'a quarter of the channels' },
  },
  {
    model: 'lstm',
    network: { kind: 'lstm', steps: 100, features: 256, units: 512 },
    batchSize: 64,
    stepsPerEpoch: 20,
    epochs: 2,
    reduced: {
      network: { kind: 'lstm', steps: 12, features: 16, units: 32 },
      batchSize: 4,
      description: '12 time steps, 16 features and 32 units',
    },
  },
  {
    model: 'resnet50',
    network: { kind: 'resnet', architecture: RESNET_50 },
    batchSize: 64,
    stepsPerEpoch: 20,
    epochs: 2,
    reduced: {
      network: { kind: 'resnet', architecture: { ...RESNET_50, depths: [2, 1], width: 8, classes: 16, side: 32 } },
      // In a smaller batch, one switched ReLU or maximum can move the gradients by more than tf32's tolerance.
      batchSize: 16,
      description: 'three blocks in two stages, an eighth of the channels, 16 classes and images of 32 × 32',
    },
  },
];

const speeds = TRAINING_WORKS.flatMap(({ model, ...row }) => {
  const subject = `train-${model}-${row.batchSize}`;
  const { network } = row.reduced;
  const small = `train-small-${network.kind}`;
  return [
    fitSpeedCase({ ...row, subject: small, network, batchSize: 4, stepsPerEpoch: 2, epochs: 2 }),
    fitSpeedCase({
      ...row,
      subject,
      needsGpu: true,
      peer: { case: `${subject}-tf32`, way: 'eager' },
      goal: { against: 'peer', ratio: 1 },
    }),
  ];
});

const learning = [
  mnistCase({ width: 32, epochs: 5, accuracy: 0.985 }),
  uNetCase({ subject: 'learn-small-unet3d', width: 4, side: 8, volumes: 4, epochs: 12, share: 0.9 }),
  uNetCase({ subject: 'learn-unet3d', needsGpu: true, width: 8, side: 24, volumes: 16, epochs: 20, share: 0.5 }),
];

const steady = [
  steadyCase({ network: { kind: 'regularised convnet', width: 2, side: 4 }, warm: 200, steps: 300 }),
  steadyCase({
    network: { kind: 'regularised convnet', width: 8, side: 12 },
    warm: 1000,
    steps: 10_000,
    needsGpu: true,
  }),
];

export const TFJS_CASES: readonly Case[] = [...portraits, ...speeds, ...learning, ...steady];
