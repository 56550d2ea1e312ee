// With no GPU, the kernels run on the host through the shim, and NVRTC only compiles them.

import { expect, test, vi } from 'vitest';
import { deviceOver, hasGpu } from '../../cuda/src/testing/devices.js';
import { hostAddon } from '../../cuda/src/testing/host-addon.js';
import { compileWithNvrtc } from '../../cuda/src/testing/nvrtc.js';
import * as sn from './index.js';
import { compiledBy, expectClose, list, noise } from './testing/values.js';

const fake = vi.hoisted(() => ({ open: undefined }));
vi.mock('@sinter/cuda', async (original) => {
  const real = await original();
  const { immediately } = await import('@sinter/core');
  return { ...real, openCudaDevice: (options) => (fake.open ? immediately(fake.open) : real.openCudaDevice(options)) };
});

if (!hasGpu) {
  const addon = hostAddon();
  const { compile } = addon;
  addon.compile = (source, options) => {
    const [log] = source.includes('sinter_call') ? compileWithNvrtc([source], 90) : [];
    return typeof log === 'string' ? addon.startJob(() => log) : compile(source, options);
  };
  fake.open = () => deviceOver(addon);
}
sn.configure({ device: 'cuda', precision: 'fp32' });

const INDEX = 'const int i = blockIdx.x * blockDim.x + threadIdx.x;';
const over = (x, ...numbers) => ({
  output: x,
  blocks: Math.ceil(x.size / 64),
  threads: 64,
  numbers: [x.size, ...numbers],
});

const source = `
template <class T> __global__ void snake(const T* __restrict__ x, T* y, int n, float a) {
  ${INDEX}
  if (i < n) y[i] = x[i] + sinf(a * x[i]) * sinf(a * x[i]) / a;
}
extern "C" __global__ void __launch_bounds__(64) slope(const float* x, const float* dy, float* dx, int n, float a) {
  ${INDEX}
  if (i < n) dx[i] = dy[i] * (1 + sinf(2 * a * x[i]));
}`;
const inOps = (x, a) => x.add(x.mul(a).sin().square().div(a));
const forward = sn.kernel({ name: 'snake', source, launch: over, fallback: inOps });
const slope = sn.kernel({ name: 'slope', source, launch: (x, _, a) => over(x, a) });
const snake = sn.customGradient(forward, (dy, [x, a]) => [slope(x, dy, a)]);

test('a kernel trains inside a compiled step, under a checkpoint, as its ops do', () => {
  const [x, y] = [noise([40, 4]), noise([40, 4])];
  const [custom, expected] = [snake, inOps].map((activation) => {
    sn.random.seed(0);
    const layer = new sn.nn.Linear(4, 4, { bias: false });
    const optimizer = new sn.optim.SGD(layer, { learningRate: 0.3 });
    const lossOf = sn.checkpoint((net, input) => activation(net.forward(input), 1.5).mseLoss(y));
    const step = sn.compile((input) => {
      const [loss, gradients] = sn.valueAndGrad(lossOf)(layer, input);
      optimizer.step(gradients);
      return loss;
    });
    const losses = [step(x), step(x), step(x)];
    // From here it is a CUDA graph.
    step.warmup(x);
    losses.push(step(x), step(x));
    return { losses: sn.stack(losses), weight: layer.weight, ops: step.explain(x).map(({ ops }) => ops) };
  });
  expect(custom.ops).toEqual(expect.arrayContaining(['kernel snake', 'kernel slope']));
  expect(list(custom.losses)[4]).toBeLessThan(list(custom.losses)[0]);
  expectClose(custom.losses, expected.losses);
  expectClose(custom.weight, expected.weight);
});

test('one program serves every size and number, and a template serves 16 bits', () => {
  const compiled = sn.compile(forward);
  const check = (size, a) => {
    const x = noise([size]);
    expectClose(
      compiled(x, a),
      list(x).map((v) => v + Math.sin(a * v) ** 2 / a),
    );
  };
  check(70, 2);
  check(200, 3);
  expect(compiledBy(() => [check(333, 0.5), check(5, 7)])).toBe(0);
  expectClose(forward(sn.tensor([1, 2], { dtype: 'bfloat16' }), 1), [1.708, 2.827], 1e-2);
  expect(forward(sn.zeros([0, 3]), 1).shape).toEqual([0, 3]);
});

test('outputs may be several, of any dtypes, and start as zeros', () => {
  const tally = sn.kernel({
    name: 'tally',
    source: `__global__ void tally(const int32_t* bins, int* counts, double* halves, int* total, int n) {
      __shared__ int block[32];
      ${INDEX}
      block[threadIdx.x] = i < n ? bins[i] : 0;
      __syncthreads();
      if (threadIdx.x == 0) for (int k = 0; k < 32; ++k) atomicAdd(total, block[k]);
      if (i < n) atomicAdd(counts + bins[i], 1), halves[i] = bins[i] / 2.0;
    }`,
    launch: (bins) => ({
      output: [
        { shape: [3], dtype: 'int32' },
        { shape: bins.shape, dtype: 'float64' },
        { shape: [], dtype: 'int32' },
      ],
      blocks: Math.ceil(bins.size / 32),
      threads: 32,
      numbers: [bins.size],
      zeroed: true,
    }),
  });
  for (const length of [3, 99, 150]) {
    const bins = Int32Array.from({ length }, (_, i) => i % 3);
    const [third, halves] = [length / 3, Array.from(bins, (bin) => bin / 2)];
    expect(sn.scope(() => tally(sn.tensor(bins))).map(list)).toEqual([[third, third, third], halves, [length]]);
  }
});

test("a compile error shows the user's line, or the call that does not fit", () => {
  const broken = sn.kernel({
    name: 'f',
    source: '\n__global__ void f(const float* x, float* y, int n) {\n  y[0] = z;\n}',
    launch: over,
  });
  expect(() => list(broken(noise([2])))).toThrow(
    expect.objectContaining({
      code: 'INVALID_ARGUMENT',
      message: expect.stringMatching(/line 3: .*"z" is undefined, in `y\[0\] = z;`/),
    }),
  );
  const wide = sn.ones([2], 'float64');
  expect(() => list(slope(wide, wide, 1))).toThrow(
    'in the call slope(const double*, const double*, double*, double, double)',
  );
});

test('the reference device takes the fallback, and neither device makes up a gradient', () => {
  const x = sn.tensor([1, 2]).to('cpu');
  expectClose(forward(x, 1), [1.708073, 2.826822]);
  expect(() => slope(x, x, 1)).toThrow(/kernel slope: .* give the kernel a fallback/);
  for (const input of [x, x.to('cuda')]) {
    expect(() => sn.grad((y) => forward(y, 1).sum())(input)).toThrow('kernel snake has no gradient');
  }
  const wrong = sn.kernel({ name: 'snake', source, launch: over, fallback: (y) => y.sum() });
  expect(() => wrong(x)).toThrow("the fallback gives float32[], but the kernel's outputs are float32[2]");
});

test.each([
  [{ name: 'f(); g' }, 'the name must be that of a C++ function'],
  [{ launch: (x) => ({ ...over(x), threads: 2048 }) }, 'of 1024 threads'],
  [{ launch: (x) => ({ ...over(x), blocks: 0.5 }) }, 'blocks must be a whole number'],
  [{ launch: (x) => ({ ...over(x), output: [] }) }, 'at least one output'],
  [{ launch: (x) => ({ ...over(x), grid: 1 }) }, "there is no option 'grid'"],
])('%o is rejected', (options, message) => {
  expect(() => sn.kernel({ name: 'snake', source, launch: over, ...options })(noise([2]))).toThrow(message);
});
