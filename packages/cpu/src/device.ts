import { totalmem } from 'node:os';
import {
  type Argument,
  arrayTypeOf,
  type Binding,
  boundProgram,
  bytesOf,
  type Coroutine,
  DEFAULT_TARGET,
  type Device,
  type DeviceBuffer,
  type DeviceSettings,
  describeStep,
  type Executable,
  type GeneralProgram,
  type Graph,
  inflate,
  MemoryBudget,
  type MemoryReport,
  PRECISIONS,
  type Program,
  type Riders,
  SinterError,
  type Step,
  type StepReport,
} from '@sinter/core';
import { evaluate } from './evaluate.js';

/** NaN in every float type, so that a read of dead or unwritten memory shows in the result. */
const POISON = 0xff;

interface HostBuffer extends DeviceBuffer {
  readonly bytes: Uint8Array;
}

function poisoned(bytes: number): Uint8Array {
  try {
    return new Uint8Array(bytes).fill(POISON);
  } catch (cause) {
    throw new SinterError('OUT_OF_MEMORY', `the reference device cannot allocate ${bytes} bytes`, { cause });
  }
}

const memoryOf = (argument: Argument): Uint8Array =>
  ArrayBuffer.isView(argument) ? bytesOf(argument) : (argument as HostBuffer).bytes;

const reportsOf = (steps: readonly Step[], detail: string): StepReport[] =>
  steps.map(({ body }) => ({ ...describeStep(body), engine: 'reference', detail }));

/** Runs a program to the letter: values pass between steps only through the places that it gives them. */
class ReferenceExecutable implements Executable {
  private readonly bodies: readonly Graph[];
  private readonly lastSteps = new Map<number, number>();

  constructor(
    private readonly program: Program,
    private readonly budget: MemoryBudget,
  ) {
    this.bodies = program.steps.map(({ body }) => inflate(body));
    for (const [index, { inputs }] of program.steps.entries()) for (const id of inputs) this.lastSteps.set(id, index);
  }

  run(inputs: readonly Argument[], outputs: readonly DeviceBuffer[]): void {
    this.profile(inputs, outputs);
  }

  profile(inputs: readonly Argument[], outputs: readonly DeviceBuffer[]): number[] {
    const { buffers, steps, arenaBytes, updates } = this.program;
    this.budget.retryOnOutOfMemory(() => this.budget.require(arenaBytes));
    this.budget.borrow(arenaBytes);
    const arena = poisoned(arenaBytes);
    const memory = buffers.map(({ place, capacity }) => {
      if (place.kind === 'arena') return arena.subarray(place.offset, place.offset + capacity);
      return memoryOf((place.kind === 'input' ? inputs : outputs)[place.index]).subarray(0, capacity);
    });
    const replaced = new Map(updates.map(({ input, output }) => [inputs.length + output, input]));
    const homeOf = (id: number): number => replaced.get(id) ?? id;
    return steps.map((step, index) => {
      const start = performance.now();
      const body = this.bodies[index];
      // A GPU writes while it still reads, so an output that overlaps an input must spoil it here too.
      const read = step.inputs.map(homeOf);
      for (const id of step.outputs) if (!read.includes(homeOf(id))) memory[id].fill(POISON);
      const data = step.inputs.map((id, i) => {
        const { dtype, size } = body.parameters[i];
        const elements = new (arrayTypeOf(dtype))(memory[id].buffer, memory[id].byteOffset, size);
        // A result may be a view of an input that another result replaces.
        return step.outputs.some((output) => homeOf(output) === id) ? elements.slice() : elements;
      });
      for (const [i, result] of evaluate(body, data).entries()) memory[step.outputs[i]].set(bytesOf(result));
      for (const id of step.inputs) {
        if (buffers[id].place.kind === 'arena' && this.lastSteps.get(id) === index) memory[id].fill(POISON);
      }
      return performance.now() - start;
    });
  }

  *optimise(): Coroutine<void> {}

  describe(): StepReport[] {
    return reportsOf(this.program.steps, '');
  }

  dispose(): void {}
}

/** The reference device: slow, strict, and in plain TypeScript. It does its work as soon as it is queued. */
export class ReferenceDevice implements Device {
  readonly kind = 'cpu';
  readonly target = DEFAULT_TARGET;
  readonly precisions = PRECISIONS;
  readonly description = 'the reference device (CPU)';
  readonly budget = new MemoryBudget(totalmem());
  private readonly live = new WeakSet<DeviceBuffer>();

  allocate(bytes: number): DeviceBuffer {
    this.budget.retryOnOutOfMemory(() => this.budget.require(bytes));
    const buffer: HostBuffer = { capacity: bytes, bytes: poisoned(bytes) };
    this.live.add(buffer);
    this.budget.add(buffer);
    return buffer;
  }

  free(buffer: DeviceBuffer): void {
    if (!this.live.delete(buffer)) throw new SinterError('DEVICE', 'a buffer was freed twice, or on another device');
    this.budget.remove(buffer);
    memoryOf(buffer).fill(POISON);
  }

  upload(buffer: DeviceBuffer, data: Uint8Array): void {
    memoryOf(buffer).set(data);
  }

  async uploadAsync(buffer: DeviceBuffer, data: Uint8Array): Promise<void> {
    this.upload(buffer, data);
  }

  download(buffer: DeviceBuffer, into: Uint8Array, offset = 0): void {
    const end = offset + into.length;
    if (end > buffer.capacity) {
      throw new SinterError('DEVICE', `${end} bytes cannot be read from a buffer of ${buffer.capacity}`);
    }
    into.set(memoryOf(buffer).subarray(offset, end));
  }

  async downloadAsync(buffer: DeviceBuffer, into: Uint8Array, riders?: Riders): Promise<void> {
    this.download(buffer, into);
    let end = 0;
    for (const { buffer: from, count } of riders?.parts ?? []) {
      end += count;
      this.download(from, (riders as Riders).into.subarray(end - count, end));
    }
  }

  copy(to: DeviceBuffer, from: DeviceBuffer, bytes: number): void {
    memoryOf(to).set(memoryOf(from).subarray(0, bytes));
  }

  tailOf(buffer: DeviceBuffer, offset: number): HostBuffer {
    return { capacity: buffer.capacity - offset, bytes: memoryOf(buffer).subarray(offset) };
  }

  *load(program: Program): Coroutine<Executable> {
    yield;
    return new ReferenceExecutable(program, this.budget);
  }

  *loadGeneral(program: GeneralProgram): Coroutine<Executable> {
    const at = (binding?: Binding): Executable =>
      new ReferenceExecutable(boundProgram(program, binding as Binding), this.budget);
    yield;
    return {
      run: (inputs, outputs, binding) => at(binding).run(inputs, outputs),
      profile: (inputs, outputs, binding) => at(binding).profile(inputs, outputs),
      *optimise() {},
      describe: () => reportsOf(program.steps, 'any size'),
      dispose() {},
    };
  }

  synchronize(): void {}

  async finished(): Promise<void> {}

  memory(): MemoryReport {
    return this.budget.report(this.budget.used);
  }

  trim(): void {}

  configure({ memoryLimit }: DeviceSettings): void {
    this.budget.limit = this.budget.bytesIn(memoryLimit);
  }
}
