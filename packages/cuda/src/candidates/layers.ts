// cuDNN's own pooling, LRN, batch norm and LSTM. The first three are recognised in a fused step, where they compete
// with its generated kernel; a step that has fused in anything more has no such candidate.

import {
  behindReshapes,
  type Coroutine,
  type ElementwiseName,
  type Graph,
  type OpOf,
  patterns,
  sizeOf,
  spatialOf,
  type Value,
} from '@sinter/core';
import type { CudnnLayer } from '@sinter/native';
import type { Gpu } from '../gpu.js';
import { resultOf } from '../jobs.js';
import type { Candidate } from './candidate.js';
import { tensorOf } from './cudnn.js';

interface Match {
  readonly layer: CudnnLayer;
  readonly inputs: readonly Value[];
}

const isParameter = (value: Value): boolean => value.op.kind === 'parameter';

const { either, named, op, reshaped, rule } = patterns;

/** An elementwise op whose operands match behind any reshapes. */
const on = (name: ElementwiseName, ...operands: patterns.Pattern[]) => op(name, ...operands.map(reshaped));
const number = (name: string) => named(name, op('literal'));

const numberOf = (value: Value): number => Number((value.op as OpOf<'literal'>).value);

/** The windows that `value` sums, if it sums exactly their own axes and none is dilated or unevenly padded. */
function windowsOf(value: Value) {
  const windows = value.op.kind === 'reduce' && value.op.reducer === 'sum' ? value.inputs[0] : undefined;
  if (windows?.op.kind !== 'unfold') return undefined;
  const { strides, dilations, pads, fill } = windows.op;
  const window = spatialOf(windows.shape).slice(strides.length);
  const whole = value.shape.every(
    (size, axis) => size === (axis > strides.length && axis < value.rank - 1 ? 1 : windows.shape[axis]),
  );
  const plain = dilations.every((dilation) => dilation === 1) && pads.every(([a, b], i) => a === b && a < window[i]);
  if (!whole || !plain || fill !== 0) return undefined;
  const places = value.shape.toSpliced(1 + strides.length, strides.length);
  return { x: windows.inputs[0], places, window, strides, pads: pads.map(([before]) => before) };
}

/** Averages only: for a window of −Infinity, cuDNN's maximum is the lowest finite float. */
const matchPooling = rule(on('div', named('total'), number('divisor')), ({ total, divisor }): Match | undefined => {
  const windows = windowsOf(total);
  if (!windows || numberOf(divisor) !== sizeOf(windows.window)) return undefined;
  const { x, places, window, strides, pads } = windows;
  if (window.length < 2 || window.length > 3) return undefined;
  const [input, output] = [x.shape, places].map((shape) => tensorOf(shape, 'float32'));
  return {
    layer: { kind: 'pooling', input, output, window, strides, pads },
    inputs: [behindReshapes(x)],
  };
});

const SQUARES = named('total', op('sum', op('unfold', reshaped(on('mul', named('x'), named('x'))))));
const LRN_BASE = on('add', either(on('mul', SQUARES, number('factor')), SQUARES), number('offset'));

const matchLrn = rule(on('mul', named('x'), on('pow', LRN_BASE, number('exponent'))), (found, y): Match | undefined => {
  const { x, total, factor, offset, exponent } = found;
  const windows = windowsOf(total);
  if (!windows) return undefined;
  const [bias, beta, alpha] = [numberOf(offset), -numberOf(exponent), factor ? numberOf(factor) : 1];
  const [[rows, channels, width], [window]] = [windows.x.shape, windows.window];
  const centred = windows.x.rank === 3 && width === 1 && windows.strides[0] === 1 && window === 2 * windows.pads[0] + 1;
  // The limits are cuDNN's.
  const allowed = window <= 16 && bias >= 1e-5 && beta >= 0.01;
  if (!centred || !allowed || x.size !== y.size) return undefined;
  const tensor = tensorOf([rows, 1, 1, channels], 'float32');
  return { layer: { kind: 'lrn', tensor, window, alpha: alpha * window, beta, bias }, inputs: [x] };
});

const matchBatchNorm = rule(
  op('add', op('mul', op('sub', named('x'), named('mean')), named('scale')), named('offset')),
  ({ x, mean, scale, offset }, y): Match | undefined => {
    const channels = y.shape.at(-1) ?? 1;
    const perChannel = (value: Value): boolean => value.size === channels && value.shape.at(-1) === channels;
    if (x.size !== y.size || ![mean, scale, offset].every(perChannel)) return undefined;
    const tensor = tensorOf([1, y.size / channels, 1, channels], 'float32');
    return { layer: { kind: 'batchNorm', tensor }, inputs: [x, mean, scale, offset].map(behindReshapes) };
  },
);

function matchLstm({ op: own, shape, inputs }: Value): Match | undefined {
  if (own.kind !== 'lstm') return undefined;
  const [time, batch, features] = inputs[0].shape;
  return { layer: { kind: 'lstm', time, batch, features, units: shape[2], tf32: own.math === 'tf32' }, inputs };
}

/** The cuDNN layer that computes a whole step, if there is one. */
export function layerOf({ parameters, outputs }: Graph): Match | undefined {
  const [y] = outputs;
  const fits = ({ dtype, size }: Value): boolean => dtype === 'float32' && size < 2 ** 31;
  if (outputs.length > 1 || ![y, ...parameters].every(fits)) return undefined;
  const match = matchLstm(y) ?? matchPooling(y) ?? matchLrn(y) ?? matchBatchNorm(y);
  return match?.inputs.every(isParameter) ? match : undefined;
}

export function* layerCandidate({ addon, handle }: Gpu, body: Graph): Coroutine<Candidate> {
  const { layer, inputs } = layerOf(body) as Match;
  const task = yield* resultOf(addon, addon.planLayer(handle, layer));
  const output = body.parameters.length;
  const slots = [...inputs.map((input) => body.parameters.indexOf(input)), output, output + 1];
  return {
    engine: 'cuDNN',
    name: `cuDNN ${layer.kind}`,
    call: { task, slots },
    kernels: [],
    scratch: addon.workspaceOf(task),
  };
}
