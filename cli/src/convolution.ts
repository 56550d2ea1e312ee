import { precisionOn } from '@sinter/core';
import { findRuntime, type Runtime, type Settings } from '@sinter/runtime';
import { relativeError, TOLERANCES } from '@sinter/runtime/measure';
import * as sn from '@sinter/tensor';

const wave = (shape: number[]): sn.Tensor => {
  const length = shape.reduce((product, size) => product * size);
  return sn.tensor(
    Float32Array.from({ length }, (_, i) => Math.sin(i * i)),
    shape,
  );
};

/** The tanh is no library's epilogue, so a generated kernel is tried as well. */
const convolve = (): sn.Tensor =>
  sn.tanh(sn.div(sn.conv2d(wave([2, 16, 16, 16]), wave([32, 16, 3, 3]), { padding: 1 }), 8));

async function resultOn(device: Settings['device']): Promise<Float32Array> {
  sn.configure({ device });
  return (await convolve().data()) as Float32Array;
}

/** Compares a convolution on `device` with the reference device's, and says how it went. A wrong result throws. */
export async function checkConvolution(device: Settings['device']): Promise<string> {
  const result = await resultOn(device);
  const precision = precisionOn((findRuntime() as Runtime).device, sn.configure().precision);
  const engines = [...new Set(sn.explain(convolve).map(({ engine }) => engine))].join(' and ');
  sn.configure({ precision: 'fp32' });
  const error = relativeError(result, await resultOn('cpu'));
  const summary = `an error of ${error.toExponential(1)} in ${precision} on ${device}, by ${engines} kernels`;
  if (error <= TOLERANCES[precision]) return `right, with ${summary}`;
  throw new Error(`wrong, with ${summary}. Run \`npx sinter setup\` and \`npx sinter cache --clear\`, then try again.`);
}
