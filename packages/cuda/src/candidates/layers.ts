// cuDNN's own pooling, LRN, batch norm and LSTM. The first three are recognised in a fused step, where they compete
// with its generated kernel; a step that has fused in anything more has no such candidate.

import {
  behindReshapes,
  type Coroutine,
  type ElementwiseName,
  type Graph,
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

const isParameter = (value: Value | undefined): value is Value => value?.op.kind === 'parameter';

/** The operands of an elementwise op, behind any reshapes. There are none if `value` is something else. */
function operandsOf(value: Value | undefined, name: ElementwiseName): (Value | undefined)[] {
  return value?.op.kind === 'elementwise' && value.op.name === name ? value.inputs.map(behindReshapes) : [];
}

const numberOf = (value: Value | undefined): number | undefined =>
  value?.op.kind === 'literal' ? Number(value.op.value) : undefined;

/** The windows that `value` sums, if it sums exactly their own axes and none is dilated or unevenly padded. */
function windowsOf(value: Value | undefined) {
  const windows = value?.op.kind === 'reduce' && value.op.reducer === 'sum' ? value.inputs[0] : undefined;
  if (!value || windows?.op.kind !== 'unfold') return undefined;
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
function matchPooling(y: Value): Match | undefined {
  const [total, divisor] = operandsOf(y, 'div');
  const windows = windowsOf(total);
  if (!windows || numberOf(divisor) !== sizeOf(windows.window)) return undefined;
  const { x, places, window, strides, pads } = windows;
  if (window.length < 2 || window.length > 3) return undefined;
  const [input, output] = [x.shape, places].map((shape) => tensorOf(shape, 'float32'));
  return {
    layer: { kind: 'pooling', input, output, window, strides, pads },
    inputs: [behindReshapes(x)],
  };
}

function matchLrn(y: Value): Match | undefined {
  const [x, scale] = operandsOf(y, 'mul');
  const [base, exponent] = operandsOf(scale, 'pow');
  const [weighted, offset] = operandsOf(base, 'add');
  const [total, factor] = operandsOf(weighted, 'mul');
  const windows = windowsOf(total ?? weighted);
  const [bias, beta, alpha] = [numberOf(offset), -(numberOf(exponent) ?? Number.NaN), total ? numberOf(factor) : 1];
  if (!x || !windows || bias === undefined || alpha === undefined) return undefined;
  const [[rows, channels, width], [window]] = [windows.x.shape, windows.window];
  const squares = operandsOf(behindReshapes(windows.x), 'mul');
  const centred = windows.x.rank === 3 && width === 1 && windows.strides[0] === 1 && window === 2 * windows.pads[0] + 1;
  // The limits are cuDNN's.
  const allowed = window <= 16 && bias >= 1e-5 && beta >= 0.01;
  if (!centred || !allowed || squares[0] !== x || squares[1] !== x || x.size !== y.size) return undefined;
  const tensor = tensorOf([rows, 1, 1, channels], 'float32');
  return { layer: { kind: 'lrn', tensor, window, alpha: alpha * window, beta, bias }, inputs: [x] };
}

function matchBatchNorm(y: Value): Match | undefined {
  if (y.op.kind !== 'elementwise' || y.op.name !== 'add') return undefined;
  const [scaled, offset] = y.inputs;
  const [centred, scale] = operandsOf(scaled, 'mul').length > 0 ? scaled.inputs : [];
  const [x, mean] = operandsOf(centred, 'sub').length > 0 ? centred.inputs : [];
  const channels = y.shape.at(-1) ?? 1;
  const perChannel = (value?: Value): boolean => value?.size === channels && value.shape.at(-1) === channels;
  if (x?.size !== y.size || ![mean, scale, offset].every(perChannel)) return undefined;
  const tensor = tensorOf([1, y.size / channels, 1, channels], 'float32');
  return { layer: { kind: 'batchNorm', tensor }, inputs: [x, mean, scale, offset].map(behindReshapes) };
}

function matchLstm({ op, shape, inputs }: Value): Match | undefined {
  if (op.kind !== 'lstm') return undefined;
  const [time, batch, features] = inputs[0].shape;
  return { layer: { kind: 'lstm', time, batch, features, units: shape[2], tf32: op.math === 'tf32' }, inputs };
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
