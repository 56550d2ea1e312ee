import {
  alignUp,
  applyEpilogue,
  type Coroutine,
  hasEpilogue,
  NO_EPILOGUE,
  parameter,
  SinterError,
  type SymbolicType,
  type TensorType,
  Value,
} from '@sinter/core';
import type { Choice, Choices, JobHandle } from '@sinter/native';
import type { Gpu } from '../gpu.js';
import { resultOf } from '../jobs.js';
import { type Kernel, kernelsFor } from '../kernels/index.js';
import type { Candidate, CandidateSpec, Family } from './candidate.js';

/** Among the reasons for which cuDNN lists no engine, those that are no fault of the operation's. */
const LIBRARY_FAULT = /CUDNN_STATUS_(\w*SUBLIBRARY|NOT_INITIALIZED|INTERNAL_ERROR|EXECUTION_FAILED|ALLOC_FAILED)/;

/** A library's call, and the kernels around it. */
export interface LibraryCall {
  /** The library is asked while the kernels are written. */
  readonly choices: JobHandle<Choices>;
  /** The call's operands but for its workspace, and for the first of them, how many bytes into each it starts. */
  readonly slots: readonly number[];
  readonly offsets?: readonly number[];
  readonly before?: readonly Kernel[];
  readonly after?: readonly Kernel[];
  /** The scratch's position among the operands, and how many of its first bytes pass between kernels and the call. */
  readonly scratch: number;
  readonly staged?: number;
}

export interface Library {
  readonly engine: Candidate['engine'];
  /** Tells apart the families of one engine. */
  readonly route?: string;
  readonly tries: number;
  readonly slowToBuild?: boolean;
  accepts?(choice: Choice): boolean;
}

/** Generated kernels that compute `value` from `parameters`. `operands` has a position for each, then one for it. */
export function kernelsOver(
  parameters: readonly Value[],
  value: Value,
  operands: readonly number[],
  specialised: boolean,
): Kernel[] {
  const { kernels } = kernelsFor({ parameters, outputs: [value] }, specialised);
  return kernels.map((kernel) => ({ ...kernel, operands: kernel.operands.map((operand) => operands[operand]) }));
}

/** The contraction without its epilogue. */
export function bareContraction({ op, inputs, dims, dtype }: Value, resultType = dtype): Value {
  const bare = hasEpilogue(op) ? { ...op, epilogue: NO_EPILOGUE } : op;
  return new Value(bare, inputs.slice(0, 2), dims, resultType);
}

/** Kernels that make the contraction of what a library has left in the scratch, which `arrange` makes the bare contraction. */
export function finishingKernels(
  contraction: Value,
  staged: TensorType | SymbolicType,
  specialised: boolean,
  arrange = (result: Value) => result,
): Kernel[] {
  const [result, terms, output] = [parameter(staged), contraction.inputs.slice(2), contraction.inputs.length];
  const operands = [output + 1, ...terms.map((_, i) => 2 + i), output];
  return kernelsOver([result, ...terms], applyEpilogue(contraction, arrange(result)), operands, specialised);
}

/** A candidate for each of the ways that a library has of carrying out a plan. */
export function libraryFamily({ addon, handle }: Gpu, library: Library, plan: () => LibraryCall): Family {
  const { engine, route, tries, accepts = () => true } = library;
  const family = route ? `${engine}+${route}` : engine;
  function* specs(): Coroutine<CandidateSpec[]> {
    yield;
    const { choices: planning, slots, offsets = [], before = [], after = [], scratch, staged = 0 } = plan();
    const shifts = [...slots.map((_, i) => offsets[i] ?? 0), alignUp(staged)];
    const seen = new Set<string>();
    const choices = yield* resultOf(addon, planning);
    if (LIBRARY_FAULT.test(choices.refusal ?? '')) throw new SinterError('DEVICE', choices.refusal as string);
    return choices.list.flatMap((choice, index) => {
      if (!accepts(choice) || seen.has(choice.name)) return [];
      seen.add(choice.name);
      const name = `${family} ${choice.name}`;
      function* build(): Coroutine<Candidate | undefined> {
        const task = yield* resultOf(addon, addon.buildChoice(handle, choices.handle, index));
        if (!task) return undefined;
        return {
          engine,
          name,
          call: { task, slots: [...slots, scratch], offsets: shifts },
          callAt: before.length,
          kernels: [...before, ...after],
          scratch: alignUp(staged) + addon.workspaceOf(task),
        };
      }
      const { notes } = choice;
      return { name, notes, slowToBuild: library.slowToBuild || notes.includes('compiles'), build };
    });
  }
  return { name: family, tries, specs };
}
