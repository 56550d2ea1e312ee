import type { Workload } from '../faces/face.js';
import { rowsOf } from '../models/images.js';
import type { Model } from '../models/model.js';
import { type CpuProviderTiming, type Reference, referenceOf, timeCpuProvider } from './cpu-provider.js';
import { runTfjsCpu, type TfjsCpuResult } from './tfjs-cpu.js';

function obtain<Key, Item>(items: Map<Key, Item>, key: Key, make: () => Item): Item {
  const item = items.get(key) ?? make();
  items.set(key, item);
  return item;
}

/** The hosts' own results and times, each taken once however many cases use it. */
export class Baselines {
  private readonly references = new Map<Workload, Promise<Reference>>();
  private readonly timings = new Map<Workload, Promise<CpuProviderTiming>>();
  private readonly tfjs = new Map<Model, Map<string, Promise<TfjsCpuResult>>>();

  reference(workload: Workload): Promise<Reference> {
    return obtain(this.references, workload, () => referenceOf(workload));
  }

  cpuProvider(workload: Workload): Promise<CpuProviderTiming> {
    return obtain(this.timings, workload, () => timeCpuProvider(workload));
  }

  /** For the workload's first image, which workloads of several batch sizes may share. */
  tfjsCpu({ model, batches }: Workload): Promise<TfjsCpuResult> {
    const image = rowsOf(batches[0], [0]);
    const byImage = obtain(this.tfjs, model, () => new Map<string, Promise<TfjsCpuResult>>());
    return obtain(byImage, Buffer.from(image.data.buffer).toString('latin1'), () => runTfjsCpu({ model, image }));
  }
}
