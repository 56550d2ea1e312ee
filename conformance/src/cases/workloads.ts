import type { Assets } from '../assets/assets.js';
import { SAMPLE_PHOTO } from '../assets/pins.js';
import type { Workload } from '../frontends/frontend.js';
import { imageOfPixels, mirrored, seededImages } from '../models/images.js';
import type { Architecture, Model } from '../models/model.js';
import { seededModel } from '../models/seeded.js';

/** A workload whose first image has a known class. */
export interface LabelledWorkload extends Workload {
  readonly expected?: { readonly label: string; readonly labels: readonly string[] };
}

/** Runs take distinct batches in turn, so that a stale input or result cannot pass. */
const SEEDS = [1, 2, 3];

export function photoWorkload(model: Model, pixels: Uint8Array): Workload {
  const image = imageOfPixels(pixels, model.architecture.side);
  return { model, batches: [image, mirrored(image)] };
}

/** Makes each workload once, when a case first asks for it. */
export class Workloads {
  private readonly models = new Map<Architecture, { model: Model; byBatch: Map<number, Workload> }>();
  private trained: Promise<LabelledWorkload> | undefined;

  constructor(readonly assets: Assets) {}

  seeded(architecture: Architecture, batch: number): Workload {
    const entry = this.models.get(architecture) ?? { model: seededModel(architecture), byBatch: new Map() };
    this.models.set(architecture, entry);
    const { model, byBatch } = entry;
    const workload = byBatch.get(batch) ?? {
      model,
      batches: SEEDS.map((seed) => seededImages(batch, architecture.side, seed)),
    };
    byBatch.set(batch, workload);
    return workload;
  }

  /** The trained ResNet-18 on the sample photo. */
  photo(): Promise<LabelledWorkload> {
    this.trained ??= this.loadPhoto();
    return this.trained;
  }

  private async loadPhoto(): Promise<LabelledWorkload> {
    const workload = photoWorkload(await this.assets.model(), await this.assets.photo());
    return { ...workload, expected: { label: SAMPLE_PHOTO.label, labels: await this.assets.labels() } };
  }
}
