import { checkShape, hostArrayOf, invalid, sizeOf } from '@sinter/core';
import type { InferenceSession, Tensor } from 'onnxruntime-node';
import { handlerOf } from './backend.js';
import { dtypeOf, typeCodeOf } from './element-types.js';

/** For each input, a shape to fill with zeros, or a tensor where the elements matter. Fixed shapes may be left out. */
export type InputShapes = Readonly<Record<string, readonly number[] | Tensor>>;

function feedFor(input: InferenceSession.ValueMetadata, given: InputShapes[string] | undefined): Tensor {
  if (given !== undefined && !Array.isArray(given)) return given as Tensor;
  const dtype = input.isTensor ? dtypeOf(typeCodeOf(input.type)) : undefined;
  if (!input.isTensor || !dtype) invalid('warmup', `input '${input.name}' holds no numbers, so it needs a tensor`);
  if (!given && input.shape.some((size) => typeof size !== 'number')) {
    invalid('warmup', `input '${input.name}' needs a shape: the model leaves it open as [${input.shape}]`);
  }
  const dims = (given ?? input.shape) as number[];
  checkShape('warmup', dims);
  return { type: dtype, dims, data: hostArrayOf(dtype, sizeOf(dims)) } as unknown as Tensor;
}

/**
 * Does all the compiling and tuning for the given input shapes, so that the first real run is as fast as the later
 * ones. It runs the model once for each set of shapes.
 */
export async function warmup(
  session: InferenceSession,
  shapes: InputShapes | readonly InputShapes[] = {},
): Promise<void> {
  const handler = handlerOf('warmup', session);
  for (const set of [shapes].flat()) {
    const given = new Map(Object.entries(set));
    for (const name of given.keys()) {
      if (!handler.inputNames.includes(name)) {
        invalid('warmup', `the model has no input '${name}'; its inputs are ${handler.inputNames.join(', ')}`);
      }
    }
    const feeds = handler.inputMetadata.map((input) => [input.name, feedFor(input, given.get(input.name))]);
    await handler.warmup(Object.fromEntries(feeds));
  }
}
