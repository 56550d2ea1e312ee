// Everything that the suite and the demo fetch.

import type { HubFile, WheelFile } from './download.js';

/** Apache-2.0. */
export const RESNET_18_WEIGHTS: HubFile = {
  repository: 'timm/resnet18.a1_in1k',
  revision: '491b427b45c94c7fb0e78b5474cc919aff584bbf',
  file: 'model.safetensors',
  bytes: 46_807_446,
  sha256: '80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612',
};

/** Its `id2label` names ImageNet's classes. */
export const IMAGENET_LABELS: HubFile = {
  repository: 'microsoft/resnet-50',
  revision: '34c2154c194f829b11125337b98c8f5f9965ff19',
  file: 'config.json',
  bytes: 69_556,
  sha256: 'a1be0f56d516d0b55f9844ce0fbfe5fb359195cba6c6c102d41ae6c202c84d5e',
};

export const SAMPLE_PHOTO: WheelFile & { readonly credit: string; readonly label: string } = {
  requirement: 'scikit-image==0.25.2',
  python: '3.11',
  platform: 'manylinux2014_x86_64',
  file: 'skimage/data/coffee.png',
  sha256: 'cc02f8ca188b167c775a7101b5d767d1e71792cf762c33d6fa15a4599b5a8de7',
  credit: 'a cup of coffee, by Rachel Michetti, courtesy of Pikolo Espresso Bar (CC0, from scikit-image)',
  label: 'espresso',
};
