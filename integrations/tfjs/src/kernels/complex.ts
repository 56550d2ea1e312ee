import {
  abs,
  add,
  type Complex,
  cast,
  complexProduct,
  type DType,
  div,
  equal,
  fft,
  full,
  inverseFft,
  mapParts,
  maximum,
  minimum,
  mul,
  neg,
  or,
  sqrt,
  square,
  sub,
  Value,
  where,
} from '@sinter/core';
import type { CastAttrs, TensorInfo } from '@tensorflow/tfjs-core';
import type { SinterBackend } from '../backend.js';
import { KernelContext, type Lowering, outputsOf, type TensorKernel } from '../kernel.js';
import { asFloat } from './dtypes.js';

type ComplexLowering<Attrs = never> = (inputs: Readonly<Record<string, Complex>>, attrs: Attrs) => Complex | Value;

const zerosLike = (x: Value): Value => full(x.shape, 0, 'float32');

function promoted(tensor: TensorInfo, backend: SinterBackend): Complex {
  if (tensor.dtype === 'complex64') return backend.complexFor(tensor);
  const real = asFloat(backend.valueFor(tensor));
  return { real, imag: zerosLike(real) };
}

const onComplex =
  (lowering: ComplexLowering): TensorKernel =>
  (tensors, attrs, backend) => {
    const inputs = Object.entries(tensors).map(([name, tensor]) => [name, promoted(tensor as TensorInfo, backend)]);
    const result = lowering(Object.fromEntries(inputs), attrs);
    return result instanceof Value ? backend.output(result) : backend.complexOutput(result);
  };

/** Scales by the larger part first, so that the squares neither overflow nor vanish. */
function modulus({ real, imag }: Complex): Value {
  const [large, small] = [maximum(abs(real), abs(imag)), minimum(abs(real), abs(imag))];
  const scaled = mul(large, sqrt(add(square(div(small, large)), 1)));
  return where(or(equal(large, 0), equal(large, Infinity)), large, scaled);
}

/** Kernels that always deal with complex numbers. */
export const COMPLEX: Readonly<Record<string, TensorKernel>> = {
  Complex: onComplex(({ real, imag }) => ({ real: real.real, imag: imag.real })),
  Real: onComplex(({ input }) => input.real),
  Imag: onComplex(({ input }) => input.imag),
  ComplexAbs: onComplex(({ x }) => modulus(x)),
  FFT: onComplex(({ input }) => fft(input)),
  IFFT: onComplex(({ input }) => inverseFft(input)),
};

const OVERLOADS: Readonly<Record<string, ComplexLowering>> = {
  Add: ({ a, b }) => ({ real: add(a.real, b.real), imag: add(a.imag, b.imag) }),
  Sub: ({ a, b }) => ({ real: sub(a.real, b.real), imag: sub(a.imag, b.imag) }),
  Multiply: ({ a, b }) => complexProduct(a, b),
  Neg: ({ x }) => mapParts(x, neg),
  Cast: ({ x }, { dtype }: CastAttrs) => (dtype === 'complex64' ? x : cast(x.real, dtype as DType)),
  ZerosLike: ({ x }) => mapParts(x, zerosLike),
  OnesLike: ({ x }) => ({ real: full(x.real.shape, 1, 'float32'), imag: zerosLike(x.imag) }),
};

/** These only move elements, so they treat the real and the imaginary parts alike. */
const MOVERS = new Set(['Concat', 'Pack', 'Unpack', 'Slice', 'SplitV', 'StridedSlice', 'Reverse', 'Tile', 'Transpose']);

const byParts =
  (name: string, lowering: Lowering): TensorKernel =>
  (tensors, attrs, backend) => {
    const inputs = Object.entries(tensors).map(
      ([key, tensor]) => [key, promoted(tensor as TensorInfo, backend)] as const,
    );
    const context = new KernelContext(name, backend, tensors);
    try {
      const [real, imag] = (['real', 'imag'] as const).map((part) =>
        lowering(Object.fromEntries(inputs.map(([key, input]) => [key, input[part]])), attrs, context),
      );
      if (real instanceof Value) return backend.complexOutput({ real, imag: imag as Value });
      const results = real.map((part, i) => ({ real: part, imag: (imag as Value[])[i] }));
      return outputsOf(backend, results, (result) => backend.complexOutput(result));
    } finally {
      context.release();
    }
  };

/** What a numeric kernel does with complex tensors, if it takes them. */
export function complexFormOf(name: string, lowering: Lowering): TensorKernel | undefined {
  if (MOVERS.has(name)) return byParts(name, lowering);
  return name in OVERLOADS ? onComplex(OVERLOADS[name]) : undefined;
}
