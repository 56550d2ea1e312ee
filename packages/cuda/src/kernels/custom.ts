// A user's own kernel. It becomes a device function, behind a kernel that finds its buffers as generated ones do.

import { hash } from 'node:crypto';
import { type DType, full, type OpOf, SinterError, type Value } from '@sinter/core';
import { fusedKernel } from './fused.js';
import type { Kernel } from './writer.js';

const TYPES: Readonly<Record<DType, string>> = {
  bool: 'bool',
  int8: 'int8_t',
  uint8: 'uint8_t',
  int16: 'int16_t',
  uint16: 'uint16_t',
  int32: 'int32_t',
  uint32: 'uint32_t',
  int64: 'int64_t',
  uint64: 'uint64_t',
  float16: 'half',
  bfloat16: 'bfloat16',
  float32: 'float',
  float64: 'double',
};

const halfType = (name: string, suffix: string): string => `struct ${name} {
  u16 bits;
  ${name}() = default;
  __device__ ${name}(float x) : bits(to_${suffix}(x)) {}
  __device__ operator float() const { return from_${suffix}(bits); }
};`;

/** What NVRTC has no headers for. */
const DECLARATIONS = [
  ...[8, 16, 32, 64].map((bits) => `typedef i${bits} int${bits}_t; typedef u${bits} uint${bits}_t;`),
  halfType('half', 'f16'),
  halfType('bfloat16', 'bf16'),
].join('\n');

/** The compiler's complaints, each with the line of the user's that it is about. */
function errorIn(log: string, { source }: OpOf<'kernel'>, signature: string): SinterError {
  const lines = source.split(/\r\n?|\n/);
  const complaints = Array.from(
    log.matchAll(/\b(source|call)\((\d+)\): (?:catastrophic )?error[^:]*: (.*)/gm),
    ([, part, line, problem]) =>
      part === 'call'
        ? `${problem}, in the call ${signature}`
        : `line ${line}: ${problem}, in \`${lines[Number(line) - 1]?.trim()}\``,
  );
  const problems = complaints.length > 0 ? complaints.slice(0, 3).join('; ') : log;
  return new SinterError('INVALID_ARGUMENT', `it does not compile: ${problems}`);
}

export function customKernels(op: OpOf<'kernel'>, value: Value): Kernel[] {
  const inputs = value.inputs.slice(0, -1).map(({ dtype }) => `const ${TYPES[dtype]}*`);
  const outputs = op.outputs.map((dtype) => `${TYPES[dtype]}*`);
  const [numbersAt, outputAt] = [inputs.length, inputs.length + 1];
  const operands = Array.from({ length: outputAt + 1 }, (_, i) => i);
  const given = [
    ...inputs.map((type, i) => `(${type})::resolve<char>(a${i})`),
    ...outputs.map((type, i) => `(${type})(::resolve<char>(a${outputAt})${i > 0 ? ` + (i64)numbers[${i - 1}]` : ''})`),
    ...Array.from({ length: op.numbers }, (_, i) => `numbers[${outputs.length - 1 + i}]`),
  ];
  const parameters = operands.map((i) => `u64 a${i}`).join(', ');
  const body = `const double* const numbers = ::resolve<double>(a${numbersAt}); ${op.name}(${given.join(', ')});`;
  // The namespace keeps the user's names from clashing with the prelude's.
  const space = `user_${hash('sha256', `${op.threads} ${body} ${op.source}`).slice(0, 16)}`;
  const source = `namespace ${space} { __device__ void sinter_call(${parameters}); }
extern "C" __global__ void __launch_bounds__(${op.threads}) run(${parameters}) {
  ${space}::sinter_call(${operands.map((i) => `a${i}`).join(', ')});
}
#undef __global__
#define __global__ __device__
#undef __launch_bounds__
#define __launch_bounds__(...)
namespace ${space} {
${DECLARATIONS}
#line 1 "source"
${op.source}

#line 1 "call"
__device__ void sinter_call(${parameters}) { ${body} }
}`;
  const signature = `${op.name}(${[...inputs, ...outputs, ...new Array(op.numbers).fill('double')].join(', ')})`;
  const { gridSize: blocks, threads } = op;
  const kernel = {
    source,
    body,
    operands,
    sizes: [],
    blocks,
    threads,
    sharedBytes: 0,
    errorIn: (log: string) => errorIn(log, op, signature),
  };
  if (!op.zeroed) return [kernel];
  const zeros = fusedKernel({ parameters: [], outputs: [full(value.dims, 0, value.dtype)] }, false);
  return [{ ...zeros, operands: [outputAt] }, kernel];
}
