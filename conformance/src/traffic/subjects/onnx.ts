// An ONNX model through `session.run`, on Sinter or on a peer, each with its defaults.

import type { RuntimeStats } from '@sinter/runtime';
import * as ort from 'onnxruntime-node';
import type { Inspection, Job, OnnxWork, Parity } from '../job.js';
import { errorOf, type Outputs, type Sample, type Service, type Subject, usageOf } from '../subject.js';
import { type FeedRequest, requestsOf } from './feeds.js';
import { speechParity } from './speech-parity.js';

type Sinter = typeof import('@sinter/onnxruntime');

async function outputsOf(session: ort.InferenceSession, { feeds }: FeedRequest): Promise<Outputs> {
  return Object.values(await session.run(feeds)).map(({ data }) => data as Float32Array);
}

function placementOf(sinter: Sinter, session: ort.InferenceSession): Inspection {
  const { nodes, device } = sinter.explain(session);
  if (!nodes.some(({ provider }) => provider === 'sinter')) return { problems: [`Sinter took no node (${device})`] };
  const left = new Set(nodes.flatMap(({ provider, op }) => (provider === 'sinter' ? [] : op)));
  return { notes: left.size > 0 ? [`Left to the CPU provider: ${[...left].join(', ')}`] : [] };
}

export function onnxSubject({ work, count, tiny, profile }: Job<OnnxWork>): Subject {
  const requests = requestsOf(work.feeds, count, tiny);
  const isSpeech = work.feeds.endsWith('sentences');
  let sinter: Sinter | undefined;
  let before: RuntimeStats | undefined;

  async function load(): Promise<void> {
    if (work.provider !== 'sinter') return;
    sinter = await import('@sinter/onnxruntime');
    sinter.register(ort);
    // Asking would open the GPU, and only the tiny forms share a process.
    if (tiny) before = sinter.stats();
  }

  async function parity(samples: readonly Sample[]): Promise<Parity> {
    const session = await ort.InferenceSession.create(work.model, { executionProviders: ['cpu'] });
    const reference = (request: number) => outputsOf(session, requests[request]);
    if (isSpeech) return speechParity(samples, reference);
    const errors: number[] = [];
    for (const { request, outputs } of samples) errors.push(await errorOf(outputs, await reference(request)));
    return { error: Math.max(...errors) };
  }

  async function create(): Promise<Service> {
    const session = await ort.InferenceSession.create(work.model, { executionProviders: [work.provider] });
    async function inspect(request: number): Promise<Inspection> {
      if (!sinter) return {};
      if (!profile) return placementOf(sinter, session);
      const { feeds, shape } = requests[request];
      await session.run(feeds);
      const { steps } = sinter.explain(session);
      const table = await sinter.profile(session, feeds).catch((error: unknown) => `${error}`);
      return { ...placementOf(sinter, session), steps, profile: `Request ${request + 1} (${shape})\n\n${table}\n` };
    }
    return {
      run: (request) => outputsOf(session, requests[request]),
      warmup: async () => sinter?.warmup(session, requests[0].feeds),
      usage: () => sinter && usageOf(sinter.stats(session), before),
      inspect,
      parity,
    };
  }

  return { requests, keepsAll: isSpeech, load, create };
}
