// What `sinter doctor` says of a card and its libraries.

import type { Coroutine, Device, Emulation } from '@sinter/core';
import type { GpuInfo } from '@sinter/native';
import type { CudaDevice } from '../device.js';
import { warningsOf } from '../warnings.js';
import { capabilitiesOf, targetOf, usableMemory } from './capabilities.js';
import { errataFor } from './errata.js';
import { libraryVersionText, type Versions } from './libraries.js';

const gibibytes = (bytes: number): string => `${(bytes / 2 ** 30).toFixed(1)} GiB`;

/** A line about the card, and each thing that Sinter does differently on it, with what the user can do. */
export function describeCard(gpu: GpuInfo, emulate: readonly Emulation[]): { summary: string; notes: string[] } {
  const card = capabilitiesOf(gpu, emulate);
  const { name, architecture, memory } = card;
  const notes = [
    emulate.length > 0 && `It emulates ${emulate.join(' and ')}, which is slower. Unset SINTER_EMULATE.`,
    !card.tf32 && "It has no Tensor Cores for tf32 or bf16, which run as fp32. For speed, set precision to 'fp16'.",
    !gpu.pools &&
      'It has no memory pools, so Sinter keeps its own, and freeing waits for the GPU. A virtual GPU has them ' +
        "once its host enables unified memory; allocation: 'at-once' also spares the waits.",
    card.spills &&
      "Windows pins little memory, and serves what does not fit the card from the system's, slowly. Sinter reports " +
        'that as out of memory. Close other programs that use the card, or set memoryLimit.',
    card.integrated &&
      `Its memory is the system's, so Sinter takes at most ${gibibytes(usableMemory(card))}. For more, give memoryLimit a size.`,
  ];
  return {
    summary: `${name}, compute capability ${(architecture / 10).toFixed(1)}, ${gibibytes(memory)}`,
    notes: notes.filter((note) => note !== false),
  };
}

/** What is amiss with each library on these cards, and the cure. `known` are the architectures of NVRTC. */
export function libraryFaults(
  gpus: readonly GpuInfo[],
  versions: Versions,
  known: readonly number[],
): Record<'nvrtc' | 'cublasLt' | 'cudnn', string[]> {
  const architectures = [0, ...gpus.map(({ architecture }) => architecture)];
  const errata = [...new Set(architectures.flatMap((architecture) => errataFor(architecture, versions)))];
  const of = (library: 'cublasLt' | 'cudnn'): string[] =>
    errata
      .filter((erratum) => erratum.library === library)
      .map(
        ({ problem }) =>
          `${libraryVersionText(versions[library] ?? 0)} ${problem}. Run \`npx sinter setup\` for a sound one.`,
      );
  const newer = gpus.filter(({ architecture }) => architecture > known[0] && !known.includes(architecture));
  const nvrtc = newer.map(
    (gpu) =>
      `It does not know ${gpu.name}, so the driver compiles PTX for ${targetOf(capabilitiesOf(gpu), known)}, ` +
      'which is slower to start. Run `npx sinter setup` for a newer one.',
  );
  return { nvrtc, cublasLt: of('cublasLt'), cudnn: of('cudnn') };
}

/** Makes every self-check, and a large copy. Gives the parts that pass, and all that the GPU has warned of. */
export function* examine(device: Device): Coroutine<{ passed: string[]; warnings: string[] }> {
  const { selfCheck, context, budget } = device as CudaDevice;
  const passed = selfCheck ? yield* selfCheck.all() : [];
  const copy = new Uint8Array(Math.min(128 << 20, Math.floor(budget.room / 2)));
  const buffer = device.allocate(copy.length);
  try {
    device.download(buffer, copy);
  } finally {
    device.free(buffer);
  }
  return { passed, warnings: warningsOf(context.gpu) };
}
