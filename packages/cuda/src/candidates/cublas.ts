import {
  alignUp,
  byteCountOf,
  byteLengthOf,
  cast,
  concat,
  dim,
  type Float8,
  float8Of,
  fromFloat8,
  hasEpilogue,
  type OpOf,
  padAxis,
  reshape,
  sizeOf,
  spatialOf,
  Value,
} from '@sinter/core';
import type { MatmulDescription } from '@sinter/native';
import type { Gpu } from '../gpu.js';
import type { Family } from './candidate.js';
import {
  canFuse,
  directRoute,
  filterShapeOf,
  im2colOf,
  im2colRoute,
  needsIm2col,
  type Route,
  suitsCublas,
  windowsOverlap,
} from './gemm.js';
import { kernelsOver, type LibraryCall, libraryFamily } from './library.js';

const TRIES = 16;
/** For a call that comes with a kernel, whose time is the same whichever algorithm runs. */
const FEWER_TRIES = 4;

/** Asks cuBLASLt about a route whose sizes are plain. */
function planOf({ addon, handle }: Gpu, { matmul, staged = 0, ...route }: Route): LibraryCall {
  const choices = addon.planMatmul(handle, { ...matmul, choices: TRIES } as MatmulDescription);
  return { ...route, choices, staged: dim.pin(staged) };
}

/** Without FP8 Tensor Cores, a kernel first writes both operands out as float16, which holds them exactly. */
function widenedRoute(contraction: Value, specialised: boolean, limit: number): Route {
  const [bytes, scratch] = [contraction.inputs.slice(0, 2), contraction.inputs.length + 1];
  const [a, b] = bytes.map((x, i) => cast(fromFloat8(x, float8Of(contraction)?.[i] as Float8), 'float16'));
  const start = alignUp(a.size);
  const both = concat([padAxis(reshape(a, [-1]), 0, 0, start - a.size), reshape(b, [-1])], 0);
  const op = { ...(contraction.op as OpOf<'matmul'>), float8: undefined };
  const widened = new Value(op, [a, b, ...contraction.inputs.slice(2)], contraction.shape, contraction.dtype);
  return {
    ...directRoute(widened, canFuse(widened), specialised, limit, [scratch, scratch]),
    offsets: [2 * start],
    before: kernelsOver(bytes, both, [0, 1, scratch], specialised),
    staged: byteLengthOf(both),
  };
}

/** cuBLASLt's families for a contraction that is a matmul as it stands. */
export function cublasFamilies(gpu: Gpu, contraction: Value, specialised: boolean, workspaceLimit: number): Family[] {
  if (!suitsCublas(contraction) || needsIm2col(contraction)) return [];
  const float8 = float8Of(contraction);
  // cuBLASLt has nothing for two operands of e5m2.
  if (float8 && (!gpu.info.fp8 || !float8.includes('e4m3'))) {
    const library = { engine: 'cuBLASLt', route: 'float16', tries: FEWER_TRIES } as const;
    return [libraryFamily(gpu, library, () => planOf(gpu, widenedRoute(contraction, specialised, workspaceLimit)))];
  }
  const family = (fused: boolean): Family =>
    libraryFamily(
      gpu,
      { engine: 'cuBLASLt', route: fused ? undefined : 'kernel', tries: fused ? TRIES : FEWER_TRIES },
      () => planOf(gpu, directRoute(contraction, fused, specialised, workspaceLimit)),
    );
  return [...(canFuse(contraction) ? [family(true)] : []), ...(hasEpilogue(contraction.op) ? [family(false)] : [])];
}

/** cuBLASLt's family for any other convolution, which goes through im2col. */
export function im2colFamilies(gpu: Gpu, contraction: Value, specialised: boolean, workspaceLimit: number): Family[] {
  if (!suitsCublas(contraction) || !needsIm2col(contraction)) return [];
  const staged = dim.pin(byteCountOf(im2colOf(contraction)));
  if (staged > workspaceLimit) return [];
  const window = spatialOf(filterShapeOf(contraction));
  // Windows that overlap are several times the image, so beside cuDNN they are only a last resort.
  const worthTrying = gpu.versions.cudnn === undefined || (!windowsOverlap(contraction) && sizeOf(window) > 1);
  const library = { engine: 'cuBLASLt', route: 'patches', tries: worthTrying ? FEWER_TRIES : 0 } as const;
  return [
    libraryFamily(gpu, library, () => planOf(gpu, im2colRoute(contraction, specialised, workspaceLimit - staged))),
  ];
}
