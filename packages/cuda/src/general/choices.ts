// How a step with symbolic sizes is run. Nothing here needs a plan for each shape, which rules cuDNN out.

import {
  type Binding,
  byteCountOf,
  type Coroutine,
  type Dim,
  dim,
  type FlatGraph,
  type GeneralProgram,
  type Graph,
  inflate,
  isByteContraction,
  keyOf,
  type Policy,
  SharedWork,
  type Value,
} from '@sinter/core';
import { fastContractionIn } from '../candidates/families.js';
import {
  canFuse,
  directRoute,
  im2colOf,
  im2colRoute,
  needsIm2col,
  type Route,
  type SymbolicMatmul,
  suitsCublas,
} from '../candidates/gemm.js';
import type { DeviceContext } from '../device-context.js';
import { hasGemmKernel, hasTiledKernel } from '../gpu.js';
import { depthwiseKernel, depthwiseTilings } from '../kernels/depthwise.js';
import { gemmKernel, gemmTiles, rowsOfTile } from '../kernels/gemm.js';
import { kernelsFor } from '../kernels/index.js';
import { withSizesInMemory } from '../kernels/size-table.js';
import { tiledConvolutionKernel, warpTiles } from '../kernels/tiled-convolution.js';
import type { Kernel } from '../kernels/writer.js';
import { ruleFor } from '../tuning/engine-rule.js';
import { GeneralMatmul } from './matmul.js';

/** Operands are positions among the step's inputs, then its outputs, then its scratch. */
export interface GeneralChoice {
  readonly name: string;
  readonly kernels: readonly Kernel[];
  /** The bytes at the start of the scratch that pass between launches. The matmul's workspace follows them. */
  readonly staged: Dim;
  /** A matmul, its operands, and how many of the kernels come before it. */
  readonly call?: { readonly matmul: GeneralMatmul; readonly slots: readonly number[]; readonly at: number };
}

/** With more filters than this, writing out im2col for cuBLASLt is quicker than the tiled kernel. */
const MAX_TILED_FILTERS = 64;

const generated = (name: string, kernels: readonly Kernel[], staged: Dim = 0): GeneralChoice => ({
  name: `generated ${name}`,
  kernels,
  staged,
});

/** The call of cuBLASLt for a contraction, if its im2col, should it need one, is guarded to fit in `im2colLimit`. */
function routeFor(
  contraction: Value,
  specialised: boolean,
  im2colLimit: number,
  workspaceLimit: number,
): Route | undefined {
  if (!suitsCublas(contraction)) return undefined;
  if (!needsIm2col(contraction)) return directRoute(contraction, canFuse(contraction), specialised, workspaceLimit);
  const fits = dim.atMost(byteCountOf(im2colOf(contraction)), im2colLimit);
  return fits ? im2colRoute(contraction, specialised, workspaceLimit) : undefined;
}

/** Chooses for the steps of one general program, which share what they can. */
export class GeneralChooser {
  private readonly chosen = new SharedWork<string, GeneralChoice>();
  private readonly known = new Map<string, GeneralChoice>();
  private readonly planning = new SharedWork<string, GeneralMatmul | undefined>();
  readonly matmuls = new Map<string, GeneralMatmul | undefined>();

  constructor(
    private readonly context: DeviceContext,
    private readonly policy: Policy,
    private readonly example: Binding,
    private readonly decodes: GeneralProgram['decodes'],
  ) {}

  /** A choice whose kernels are loaded. `specialised` ones have the step's plain sizes in their sources. */
  *choose(body: FlatGraph, specialised: boolean): Coroutine<GeneralChoice> {
    const key = keyOf([specialised, body]);
    return this.known.get(key) ?? (yield* this.chosen.obtain(key, () => this.load(key, inflate(body), specialised)));
  }

  dispose(): void {
    for (const matmul of this.matmuls.values()) matmul?.dispose();
  }

  private *load(key: string, body: Graph, specialised: boolean): Coroutine<GeneralChoice> {
    const contraction = fastContractionIn(body);
    const ownKernels = (): GeneralChoice => {
      const { kernels, scratch } = kernelsFor(body, specialised);
      return generated(specialised ? 'specialised' : 'general', kernels, scratch);
    };
    const plain = (contraction && (yield* this.forContraction(body, contraction, specialised))) || ownKernels();
    const choice = this.decodes === 'step' ? { ...plain, kernels: plain.kernels.map(withSizesInMemory) } : plain;
    yield* this.context.kernels.prepare(choice.kernels);
    this.known.set(key, choice);
    return choice;
  }

  private *forContraction(body: Graph, contraction: Value, specialised: boolean): Coroutine<GeneralChoice | undefined> {
    const { gpu } = this.context;
    const [tiling] = depthwiseTilings(contraction);
    if (tiling) return generated('depthwise', [depthwiseKernel(body, tiling, specialised)]);
    if (contraction.op.kind === 'conv' && isByteContraction(contraction)) {
      const [tile] = hasGemmKernel(gpu, contraction) ? gemmTiles(body, gpu.info) : [];
      return tile && generated(`gemm ${rowsOfTile(tile)}x${tile.columns}`, [gemmKernel(body, tile, specialised)]);
    }
    const [tile] = hasTiledKernel(gpu) ? warpTiles(contraction) : [];
    const { workspaceLimit } = ruleFor(contraction.op, this.policy);
    const isThin = tile && contraction.op.kind === 'conv' && contraction.inputs[1].shape[0] <= MAX_TILED_FILTERS;
    const route = routeFor(contraction, specialised, isThin ? 0 : workspaceLimit, workspaceLimit);
    const matmul = route && (yield* this.matmulFor(route.matmul));
    if (route && matmul) {
      const { before = [], after = [], staged = 0, slots } = route;
      const name = staged !== 0 ? 'cuBLASLt+patches' : 'cuBLASLt';
      return { name, kernels: [...before, ...after], staged, call: { matmul, slots, at: before.length } };
    }
    return tile && generated(`tiled ${tile.rows}x${tile.columns}`, [tiledConvolutionKernel(body, tile, specialised)]);
  }

  private *matmulFor(description: SymbolicMatmul): Coroutine<GeneralMatmul | undefined> {
    const { matmuls, example, decodes } = this;
    const key = keyOf(description);
    const matmul = new GeneralMatmul(this.context.gpu, description);
    function* plan(): Coroutine<GeneralMatmul | undefined> {
      return matmuls.set(key, (yield* matmul.prepare(example, decodes === 'prompt')) ? matmul : undefined).get(key);
    }
    return matmuls.has(key) ? matmuls.get(key) : yield* this.planning.obtain(key, plan);
  }
}
