import type { FrontendName, Workload } from '../frontends/frontend.js';
import { rowsOf } from '../models/images.js';
import type { Model } from '../models/model.js';
import { onnxModel } from '../models/onnx.js';
import { scaledBy } from '../timing.js';
import { type CpuProviderTiming, type Reference, referenceOf, timeCpuProvider } from './cpu-provider.js';
import { type Attempt, attempt, GPU_PROVIDERS, TENSORFLOW, WASM } from './other-backends.js';
import { runTfjsCpu, type TfjsCpuResult } from './tfjs-cpu.js';

function obtain<Key, Item>(items: Map<Key, Item>, key: Key, make: () => Item): Item {
  const item = items.get(key) ?? make();
  items.set(key, item);
  return item;
}

/** wasm runs on one core and is slow, so it gets one image, and its time is scaled to the batch. */
async function tfjsPeers({ model, batches: [images] }: Workload): Promise<Attempt[]> {
  const wasm = await attempt(WASM, 'predict', model, rowsOf(images, [0]));
  const scaled = 'time' in wasm ? { ...wasm, time: scaledBy(wasm.time, images.shape[0]) } : wasm;
  return [scaled, await attempt(TENSORFLOW, 'predict', model, images)];
}

async function providerPeers({ model, batches: [{ data, shape }] }: Workload): Promise<Attempt[]> {
  const attempts: Attempt[] = [];
  for (const provider of GPU_PROVIDERS)
    attempts.push(await attempt(provider, 'session', onnxModel(model), data, [...shape]));
  return attempts;
}

/** The hosts' own results and times, each taken once however many cases use it. */
export class Baselines {
  private readonly references = new Map<Workload, Promise<Reference>>();
  private readonly timings = new Map<Workload, Promise<CpuProviderTiming>>();
  private readonly tfjs = new Map<Model, Map<string, Promise<TfjsCpuResult>>>();
  private readonly attempts = new Map<Workload, Map<FrontendName, Promise<Attempt[]>>>();

  reference(workload: Workload): Promise<Reference> {
    return obtain(this.references, workload, () => referenceOf(workload));
  }

  cpuProvider(workload: Workload): Promise<CpuProviderTiming> {
    return obtain(this.timings, workload, () => timeCpuProvider(workload));
  }

  /** The other back ends of a frontend's host, on the workload's first batch. */
  peers(frontend: 'tfjs' | 'onnxruntime', workload: Workload): Promise<Attempt[]> {
    const byFrontend = obtain(this.attempts, workload, () => new Map<FrontendName, Promise<Attempt[]>>());
    return obtain(byFrontend, frontend, () => (frontend === 'tfjs' ? tfjsPeers : providerPeers)(workload));
  }

  /** For the workload's first image, which workloads of several batch sizes may share. */
  tfjsCpu({ model, batches }: Workload): Promise<TfjsCpuResult> {
    const image = rowsOf(batches[0], [0]);
    const byImage = obtain(this.tfjs, model, () => new Map<string, Promise<TfjsCpuResult>>());
    return obtain(byImage, Buffer.from(image.data.buffer).toString('latin1'), () => runTfjsCpu({ model, image }));
  }
}
