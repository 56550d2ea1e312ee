// What a GPU can do. Everything that differs between cards is asked of these, so one card can act as another.

import { release } from 'node:os';
import { type Emulation, PRECISIONS, type Precision, SinterError } from '@sinter/core';
import type { GpuInfo } from '@sinter/native';

export interface Capabilities extends GpuInfo {
  /** Whether its Tensor Cores take each of these. All of them take float16 and int8. */
  readonly tf32: boolean;
  readonly bf16: boolean;
  readonly fp8: boolean;
  /** Whether copies ask for pinned memory. */
  readonly pinned: boolean;
  /** Whether the driver serves what does not fit from the system's memory, as Windows' display driver does. */
  readonly spills: boolean;
  /** Whether it acts as an older card, so that its kernels are PTX for that one. */
  readonly emulated: boolean;
}

const KIB = 1024;
const MIB = 1024 * KIB;

type Card = Omit<GpuInfo, 'pools' | 'integrated' | 'tcc'>;

// biome-ignore format: a table
const CARDS: Readonly<Record<Extract<Emulation, `sm_${string}`>, Card>> = {
  sm_75: { name: 'T4', architecture: 75, memory: 15360 * MIB, multiprocessors: 40, threadsPerMultiprocessor: 1024,
    sharedMemoryPerMultiprocessor: 64 * KIB, sharedMemoryPerBlock: 64 * KIB, l2Cache: 4 * MIB },
  sm_86: { name: 'RTX 3060', architecture: 86, memory: 12288 * MIB, multiprocessors: 28, threadsPerMultiprocessor: 1536,
    sharedMemoryPerMultiprocessor: 100 * KIB, sharedMemoryPerBlock: 99 * KIB, l2Cache: 2304 * KIB },
  sm_89: { name: 'L4', architecture: 89, memory: 23034 * MIB, multiprocessors: 58, threadsPerMultiprocessor: 1536,
    sharedMemoryPerMultiprocessor: 100 * KIB, sharedMemoryPerBlock: 99 * KIB, l2Cache: 48 * MIB },
};

/** WSL's kernels have Microsoft's name in their release. */
const isUnderWindows = (): boolean => process.platform === 'win32' || /microsoft/i.test(release());

function actingAs(gpu: GpuInfo, card: Card): GpuInfo {
  if (card.architecture > gpu.architecture || card.sharedMemoryPerBlock > gpu.sharedMemoryPerBlock) {
    throw new SinterError('INVALID_SETTING', `emulate: ${gpu.name} cannot act as the newer ${card.name}`);
  }
  return { ...gpu, ...card, name: `${gpu.name} acting as ${card.name}`, memory: Math.min(gpu.memory, card.memory) };
}

/** What the driver says of a GPU, less what `emulate` takes away. */
export function capabilitiesOf(gpu: GpuInfo, emulate: readonly Emulation[] = []): Capabilities {
  const [, card] = Object.entries(CARDS).find(([name]) => emulate.includes(name as Emulation)) ?? [];
  const info = card ? actingAs(gpu, card) : gpu;
  return {
    ...info,
    tf32: info.architecture >= 80,
    bf16: info.architecture >= 80,
    fp8: info.architecture >= 89,
    pools: info.pools && !emulate.includes('no-pools'),
    pinned: !emulate.includes('no-pinning'),
    spills: isUnderWindows() && !info.tcc && !info.integrated,
    emulated: card !== undefined,
  };
}

export const precisionsOf = ({ tf32, bf16 }: Capabilities): Precision[] =>
  PRECISIONS.filter((precision) => ({ tf32, bf16, fp32: true, fp16: true })[precision]);

/** What a share of the GPU's memory is a share of. Where that memory is the system's, the system keeps some. */
export function usableMemory({ memory, integrated }: Capabilities): number {
  return integrated ? memory - Math.min(Math.max(memory / 4, 2048 * MIB), memory / 2, 16384 * MIB) : memory;
}

/** NVRTC's name for what to compile for: machine code if it knows the card, or else PTX, which the driver compiles. */
export function targetOf({ architecture, emulated }: Capabilities, known: readonly number[]): string {
  // Hopper's own instructions need the suffix, whose code runs on no other architecture.
  if (!emulated && known.includes(architecture)) return `sm_${architecture}${architecture === 90 ? 'a' : ''}`;
  return `compute_${Math.max(...known.filter((other) => other <= architecture))}`;
}
