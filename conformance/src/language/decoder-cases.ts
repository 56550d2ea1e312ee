// The language cases of decoders with noise for weights.

import { existsSync } from 'node:fs';
import { findRuntime, referenceRuntime } from '@sinter/runtime';
import type { Peer } from '../baselines/peers.js';
import type { Case, Context, Measurement } from '../cases/case.js';
import { loadTransformers } from '../frontends/transformers.js';
import { TOLERANCES } from '../parity.js';
import * as figures from './figures.js';
import type { DecoderJob, Findings, Passage } from './job.js';
import { launch, measurementOf, type PeerResult, peerResultOf } from './measurement.js';
import { ARCHITECTURES, cacheBytesPerKey, type Design, FORMS, type Form } from './models/architectures.js';
import { decoderFiles, keptFolder, sizesIn } from './models/folder.js';
import { noiseWeights } from './models/weights.js';
import { referencePath } from './reference.js';

type Size = keyof typeof ARCHITECTURES;

interface Row {
  readonly size: Size;
  readonly form: Form;
  readonly design?: Design;
  /** Its tiny form would repeat another case's. */
  readonly needsGpu?: boolean;
}

type Lengths = Pick<DecoderJob, 'prompt' | 'tokens' | 'lengths' | 'passage'>;

const TINY: Lengths = { prompt: 6, tokens: 5, lengths: [3, 9], passage: { past: 0, length: 10 } };
const FULL: Lengths = { prompt: 200, tokens: 256, lengths: [], passage: { past: 0, length: 455 } };

/** None is the first prompt's, and they come in no order. */
const NEW_LENGTHS = [333, 17, 1024, 64, 1500, 129, 2048, 777, 512];

/** The settings are the defaults, and the models' own type decides the tolerance. */
const HEAD = { section: 'language', precision: 'tf32', tolerance: TOLERANCES.fp16 } as const;

const references = new Map<string, Promise<unknown>>();

/** Writes the model and its reference, unless they are there. */
async function jobOf(row: Row, work: DecoderJob['work'], lengths: Lengths, context: Context): Promise<DecoderJob> {
  const { form, design = 'llama' } = row;
  const size = context.onGpu ? row.size : 'tiny';
  const decoder = { architecture: ARCHITECTURES[size], design, form };
  const weights = () => noiseWeights(FORMS[form].dtype, design === 'qwen3');
  const folder = await keptFolder(`${design}-${size}-${form}`, () => decoderFiles(decoder, weights()));
  const job = { ...lengths, work, decoder, folder, profile: context.profile };
  const path = referencePath(job);
  if (!references.has(path) && !existsSync(path))
    references.set(path, launch('reference', { ...job, work: 'reference' }, context));
  await references.get(path);
  return job;
}

interface CaseSetup {
  readonly label: string;
  readonly work: DecoderJob['work'];
  readonly full: Lengths;
  readonly tiny?: Lengths;
  readonly peer?: Peer;
  judge(findings: Findings, job: DecoderJob, context: Context): Promise<Measurement>;
}

function decoderCase(row: Row, { label, work, full, tiny = TINY, peer, judge }: CaseSetup): Case {
  const name = `language-${label}-${row.design ? `${row.design}-` : ''}${row.size}-${row.form}`;
  const prepare = async (context: Context): Promise<DecoderJob> => {
    if (work !== 'session') await loadTransformers();
    return jobOf(row, work, context.onGpu ? full : tiny, context);
  };
  return {
    ...HEAD,
    name,
    needsGpu: row.needsGpu,
    peer,
    prepare,
    async measure(context) {
      const job = await prepare(context);
      return judge(await launch(name, job, context), job, context);
    },
  };
}

const copyBandwidth = (): number => (findRuntime() ?? referenceRuntime()).peak().gigabytesPerSecond;

/** The least speed over PyTorch's, and the least percentage of the bandwidth. */
interface TokenGoals {
  readonly overPeer?: number;
  readonly bandwidth?: number;
}

function tokensCase(row: Row & TokenGoals, plan: Omit<CaseSetup, 'judge'>): Case {
  const peer: Peer | undefined = row.overPeer ? { case: `token-${row.size}-fp16`, way: 'compiled_graph' } : undefined;
  const isLong = plan.full.passage.past > 0;
  async function judge(findings: Findings, job: DecoderJob, context: Context): Promise<Measurement> {
    const { folder, decoder, prompt, tokens } = job;
    const { fileBytes, matrixBytes } = sizesIn(folder);
    const peers = peer ? [await peerResultOf(peer, context)] : [];
    const cacheRead = isLong ? cacheBytesPerKey(decoder) * (prompt + tokens / 2) : 0;
    const what = isLong ? 'weights and cache' : 'weights';
    const found = [
      figures.token(findings),
      ...peers.map((result) => figures.speedOverPeer(findings, result, row.overPeer)),
      figures.shareOfBandwidth(findings, what, matrixBytes + cacheRead, copyBandwidth(), row.bandwidth),
      figures.memoryHeld(findings, fileBytes, cacheBytesPerKey(decoder) * (prompt + tokens), FORMS[row.form].quantized),
    ];
    return measurementOf(findings, figures.steadyTimes(findings), found, peers);
  }
  return decoderCase(row, { ...plan, peer, judge });
}

/** `passage` spares the CPU provider a long one. */
export const generateCase = (row: Row & TokenGoals & { readonly passage?: Passage }): Case =>
  tokensCase(row, { label: 'generate', work: 'generate', full: { ...FULL, passage: row.passage ?? FULL.passage } });

export const sessionCase = (row: Row & TokenGoals): Case =>
  tokensCase(row, { label: 'session', work: 'session', full: FULL });

/** The CPU provider would take minutes over such a prompt, so the logits are compared after a seeded cache. */
export const longCase = (row: Row & TokenGoals & { readonly keys: number }): Case =>
  tokensCase(row, {
    label: 'long',
    work: 'generate',
    full: { ...FULL, prompt: row.keys, passage: { past: row.keys, length: 4 } },
    tiny: { ...TINY, passage: { past: 40, length: 4 } },
  });

/** `most` is the largest time over PyTorch's in fp16. */
export function promptsCase(row: Row & { readonly most: number; readonly passage?: Passage }): Case {
  const peer: Peer = { case: `prompt-${row.size}-fp16`, way: 'eager' };
  async function judge(findings: Findings, { lengths }: DecoderJob, context: Context): Promise<Measurement> {
    const peers: PeerResult[] = [];
    for (const length of lengths) peers.push(await peerResultOf(peer, context, length));
    return measurementOf(findings, findings.times, [figures.promptsOverPeer(findings, peers, row.most)], peers);
  }
  const full = { ...FULL, tokens: 3, lengths: NEW_LENGTHS, passage: row.passage ?? FULL.passage };
  return decoderCase(row, { label: 'prompts', work: 'prompts', full, peer, judge });
}

/** A compiled step of the tensor API with a `KVCache`. Its logits are compared with those of one pass with no cache. */
export function tensorCase({ size, form, needsGpu }: Row): Case {
  const name = `language-tensor-${size}-${form}`;
  const peer: Peer = { case: `token-${size}-fp16`, way: 'compiled_graph' };
  async function measure(context: Context): Promise<Measurement> {
    const { onGpu, profile } = context;
    const { prompt, tokens } = onGpu ? FULL : TINY;
    const decoder = { architecture: ARCHITECTURES[onGpu ? size : 'tiny'], design: 'llama', form } as const;
    const findings = await launch(name, { work: 'tensor', decoder, prompt, tokens, profile }, context);
    const result = await peerResultOf(peer, context);
    const found = [figures.token(findings), figures.speedOverPeer(findings, result)];
    return measurementOf(findings, figures.steadyTimes(findings), found, [result]);
  }
  return { ...HEAD, name, needsGpu, peer, prepare: async () => {}, measure };
}
