// A user's program that is only compiled, against the built declarations.

import * as sn from '@sinter/tensor';

declare const x: sn.Tensor;
declare const weight: sn.Variable;

export const chained: sn.Tensor = weight.mul(2).add(x).to('float16').sum([0], true);
export const parts: sn.Tensor[] = x.split(2);
export const { values, indices } = x.topk(3);
export const { real, imag } = x.rfft({ n: 8 });
// @ts-expect-error A shape is an array.
x.reshape(2);
// @ts-expect-error There is no such mode.
x.interpolate({ scale: 2, mode: 'cubic' });
// @ts-expect-error It does not take a tensor first.
x.concat();

declare function mean(numbers: ArrayLike<number>): number;
export const numbers: number[] = [Math.max(...(await x.data())), x.dataSync()[0] + 1, mean(await x.data())];
export const listed: number[] = Array.from(x.dataSync());
export const big: bigint[] = [(await x.data<BigInt64Array>())[0], (x.dataSync() as BigInt64Array)[0]];
export const others: sn.TensorData[] = [(await x.data()) as BigUint64Array, (await x.data()) as Float32Array];

interface Params {
  layers: sn.nn.Linear[];
  gain: sn.Variable;
}
declare const params: Params;
const gradients = sn.optim.clipByNorm(sn.grad((given: Params) => given.gain.sum())(params), 1);
export const nested: sn.Tensor[] = [gradients.layers[0].weight, new sn.optim.Accumulator(params).take().gain];
new sn.optim.AdamW(params, { learningRate: (name) => (name === 'gain' ? 1 : 2) }).step(gradients);
export const flat: sn.optim.Gradients = sn.optim.clipByNorm(
  sn.grad((net: sn.nn.Linear) => net.forward(x))(params.layers[0]),
  1,
);

const pair = sn.kernel({
  name: 'pair',
  source: '',
  launch: (input: sn.Tensor, by: number) => ({
    output: [input, { shape: [], dtype: 'int32' }],
    blocks: 1,
    numbers: [by],
  }),
  fallback: (input, by) => [input.mul(by), input.argmax()],
});
const scaled = sn.customGradient(pair, ([dy], [, by]) => [dy.mul(by)]);
export const results: [sn.Tensor, sn.Tensor] = sn.checkpoint(scaled)(x, 2);
// @ts-expect-error The second argument is a number.
scaled(x, x);
export const [{ y }, dx] = sn.vjp((input: sn.Tensor) => ({ y: input.exp() }), x, { y: x });
