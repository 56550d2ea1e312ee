import { alignUp, type Dim, type Dims, type DType, dim, Lru, type Scalar, SinterError } from '@sinter/core';
import { headerText } from './headers.js';
import { computeType, literalCode, storageType } from './scalars.js';

/** The size of a block, unless a kernel chooses another. */
export const THREADS = 256;

/** A kernel has room for 512 arguments. Beyond this many sizes, only symbolic ones take more. */
const MAX_ARGUMENTS = 512;
const MAX_SIZES = 160;

/** Numbers up to this stay in the source, where they make powers cheap. */
const MAX_PLAIN = 3;

/** One launch of a generated kernel. Its arguments are addresses, then `sizes`. */
export interface Kernel {
  /** Everything after the prelude. */
  readonly source: string;
  /** The statements that follow the arguments, which are `a0`, `a1` …, `n0`, `n1` … and `block`. */
  readonly body: string;
  /** Positions among a step's inputs, then its outputs, then its scratch. */
  readonly operands: readonly number[];
  /** For each operand, how many bytes into it the kernel's buffer starts. Only scratch is ever shared so. */
  readonly offsets?: readonly number[];
  /** In a general program, these two may be symbolic. A launch of no blocks is left out. */
  readonly sizes: Dims;
  readonly blocks: Dim;
  /** The size of a block, and the bytes of its dynamic shared memory. Equal sources have equal ones. */
  readonly threads: number;
  readonly sharedBytes: number;
  /** True if its last size is 0 to take the blocks in rising order, or else the number of the last block. */
  readonly reversible?: boolean;
  /** For source that a user wrote: the error that the compiler's log stands for. */
  readonly errorIn?: (log: string) => Error;
}

/** The same work, begun at its end if the kernel allows that. */
export const reversed = (kernel: Kernel): Kernel =>
  kernel.reversible ? { ...kernel, sizes: kernel.sizes.with(-1, dim.sub(kernel.blocks, 1)) } : kernel;

/**
 * From compute capability 9.0, a kernel that starts with this may be launched while the one before it is finishing. It
 * waits here for that one's results, and then lets the next one do the same.
 */
export const DEPENDENT_LAUNCH = `#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif`;

/** One copy of each recent source, which the programs for many lengths would otherwise each keep. */
const texts = new Lru<string, Pick<Kernel, 'source' | 'body'>>(256);

/** Collects a kernel's statements, and remembers what has a name in the scopes that are open. */
export class Writer {
  /** How many blocks must fit in a multiprocessor at once, if the compiler is not to choose. */
  residentBlocks: number | undefined;
  /** The size of a block: whole warps, and at most 1,024. */
  threads = THREADS;
  /** Whether fractions are arguments too, unless it is specialised. Quantised layers differ in little but their scales. */
  sharesFractions = false;
  private sharedBytes = 0;
  private hasWaited = false;
  private readonly headers = new Set<string>();
  private readonly lines: string[] = [];
  private readonly known = new Map<string, string | undefined>();
  /** For each open scope, what was named in it, with any name that this hides. */
  private readonly scopes: [key: string, hidden: string | undefined][][] = [[]];
  /** Whether a loop is open whose count is an argument. */
  private isInOpenLoop = false;
  private readonly sizes: Dim[] = [];
  private readonly sizeNames = new Map<Dim, string>();
  private names = 0;

  /**
   * A `specialised` kernel has its plain sizes in its source. Any other takes them as arguments, so that many steps share
   * it. Symbolic sizes are always arguments.
   */
  constructor(
    readonly specialised: boolean,
    readonly indexType: 'i32' | 'i64',
  ) {}

  size(value: Dim): string {
    const known = this.sizeNames.get(value);
    if (known) return known;
    if (typeof value === 'number' && (this.specialised || Math.abs(value) <= 1 || this.sizes.length >= MAX_SIZES)) {
      return `${value}${this.indexType === 'i64' ? 'll' : ''}`;
    }
    const name = this.argument(value);
    this.sizeNames.set(value, name);
    return name;
  }

  /** A size that has an argument of its own, whatever its value. */
  argument(value: Dim): string {
    return `s${this.sizes.push(value) - 1}`;
  }

  /** As `size`, but never shared with another that happens to be equal, which would make a new source. */
  ownSize(value: Dim): string {
    return this.specialised ? this.size(value) : this.argument(value);
  }

  /** A whole number may follow from a size, as the count of a mean or the limit of an index does. */
  literal(value: Scalar, dtype: DType): string {
    const number = Number(value);
    const mayBeSize = Number.isInteger(number) && Math.abs(number) > MAX_PLAIN && Math.abs(number) < 2 ** 30;
    if (this.specialised || this.sizes.length >= MAX_SIZES) return literalCode(value, dtype);
    if (mayBeSize) return `(${computeType(dtype)})${this.argument(number)}`;
    if (!this.sharesFractions || dtype !== 'float32' || Number.isInteger(number)) return literalCode(value, dtype);
    return `__uint_as_float(${this.argument(new Uint32Array(Float32Array.of(number).buffer)[0])})`;
  }

  line(statement: string): void {
    this.lines.push('  '.repeat(this.scopes.length) + statement);
  }

  block(header: string, body: () => void): void {
    this.line(`${header} {`);
    const { isInOpenLoop } = this;
    this.isInOpenLoop ||= /^for .*\bs\d/.test(header);
    this.scopes.push([]);
    body();
    this.isInOpenLoop = isInOpenLoop;
    for (const [key, hidden] of this.scopes.pop()?.reverse() ?? []) this.known.set(key, hidden);
    this.line('}');
  }

  /** Puts `include/<name>.cuh` ahead of the kernel. */
  include(name: string): void {
    this.headers.add(name);
  }

  /** Reserves dynamic shared memory, and gives code for its address, which is a `u8*` aligned to 128 bytes. */
  shared(bytes: number): string {
    const offset = alignUp(this.sharedBytes, 128);
    this.sharedBytes = offset + bytes;
    return `(dynamic_shared + ${offset})`;
  }

  /**
   * Waits for the kernel before this one here, and not at the start. Until then, a thread may only read what no step
   * writes, such as weights. Every thread must come here.
   */
  wait(): void {
    this.hasWaited = true;
    this.lines.push(DEPENDENT_LAUNCH);
  }

  /** An index as a branch should test it. NVRTC 13.0 crashes if it finds that just one turn of such a loop can pass. */
  tested(index: string): string {
    return this.isInOpenLoop ? `opaque(${index})` : index;
  }

  recall(key: string): string | undefined {
    return this.known.get(key);
  }

  remember(key: string, name: string): string {
    this.scopes[this.scopes.length - 1].push([key, this.known.get(key)]);
    this.known.set(key, name);
    return name;
  }

  freshName(): string {
    return `v${this.names++}`;
  }

  variable(type: string, initial: string): string {
    const name = this.freshName();
    this.line(`${type} ${name} = ${initial};`);
    return name;
  }

  /** A name for the expression, declared unless one is in scope. It must not mention a variable that still changes. */
  constant(type: string, expression: string): string {
    const key = `${type} ${expression}`;
    return this.recall(key) ?? this.remember(key, this.variable(`const ${type}`, expression));
  }

  /** Wraps the statements as a kernel whose buffers are `p0`, `p1` and so on. */
  finish(buffers: readonly DType[], blocks: Dim, operands: readonly number[] = buffers.map((_, i) => i)): Kernel {
    const parameters = [...buffers.map((_, i) => `u64 a${i}`), ...this.sizes.map((_, i) => `i64 n${i}`), 'i64 last'];
    if (parameters.length > MAX_ARGUMENTS) {
      throw new SinterError('UNSUPPORTED', `a kernel would need ${parameters.length} arguments`);
    }
    const body = [
      ...(this.sharedBytes > 0 ? [`  DYNAMIC_SHARED(${this.sharedBytes});`] : []),
      ...buffers.map(storageType).map((type, i) => `  ${type}* const p${i} = resolve<${type}>(a${i});`),
      ...this.sizes.map((_, i) => `  const ${this.indexType} s${i} = n${i};`),
      ...this.lines,
    ].join('\n');
    const { threads, sharedBytes } = this;
    const bounds = this.residentBlocks ? `${threads}, ${this.residentBlocks}` : threads;
    const header = `extern "C" __global__ void __launch_bounds__(${bounds}) run(${parameters.join(', ')}) {`;
    const source = [
      ...Array.from(this.headers, headerText),
      header,
      ...(this.hasWaited ? [] : [DEPENDENT_LAUNCH]),
      '  const u32 block = last ? (u32)last - blockIdx.x : blockIdx.x;',
      body,
      '}',
    ].join('\n');
    return {
      ...texts.obtain(source, () => ({ source, body })),
      operands,
      sizes: [...this.sizes, 0],
      blocks,
      threads,
      sharedBytes,
      reversible: true,
    };
  }
}
