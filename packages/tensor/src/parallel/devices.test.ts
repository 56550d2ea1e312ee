import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { describe, expect, it } from 'vitest';
import * as sn from '../index.js';
import { expectClose, list, noise } from '../testing/values.js';

const FIRST = sn.tensor(0).device;
const SECOND = `${FIRST}/1`;
const usedOn = (device) => sn.onDevice(device, () => sn.stats().memory.used);

describe('devices', () => {
  it('lists the current device, and the reference device last', () => {
    const names = sn.devices().map(({ name }) => name);
    expect(names).toContain(FIRST);
    expect(names.at(-1)).toBe('cpu');
  });

  it.skipIf(FIRST === 'cpu')('lists no GPU that CUDA_VISIBLE_DEVICES hides', () => {
    const script = "console.log(require('@sinter/tensor').devices().map(({ name }) => name).join())";
    const env = { ...process.env, CUDA_VISIBLE_DEVICES: '' };
    expect(execFileSync(process.execPath, ['-e', script], { env, cwd: import.meta.dirname, encoding: 'utf8' })).toBe(
      'cpu\n',
    );
  });

  it('makes tensors on the device of onDevice, and only there', () => {
    const inside = () => {
      expect(sn.ones([1]).device).toBe(SECOND);
      throw new Error('enough');
    };
    expect(() => sn.onDevice(SECOND, inside)).toThrow('enough');
    expect(sn.ones([1]).device).toBe(FIRST);
  });

  it('lets a worker thread choose a device for itself', async () => {
    const script = `const sn = require('@sinter/tensor');
      sn.configure({ device: '${SECOND}' });
      const y = sn.exp(sn.zeros([1]));
      require('node:worker_threads').parentPort.postMessage([y.device, ...y.dataSync()]);`;
    const worker = new Worker(script, { eval: true, execArgv: [] });
    expect(await once(worker, 'message')).toEqual([[SECOND, 1]]);
    expect(sn.ones([1]).device).toBe(FIRST);
  });

  it('rejects a device that does not exist', () => {
    expect(() => sn.to(sn.ones([1]), 'gpu')).toThrow("not 'gpu'");
    expect(() => sn.to(sn.ones([1]), undefined)).toThrow("not 'undefined'");
    expect(() => sn.to(sn.ones([1]), 'cuda:99')).toThrow(expect.objectContaining({ code: 'NO_GPU' }));
  });
});

describe('to', () => {
  it.each([SECOND, 'cpu/2'])('copies nested tensors to %s and back, and frees them', (device) => {
    const before = usedOn(device);
    sn.scope(() => {
      const given = { large: sn.neg(noise([3, 1000])), others: [sn.tensor([2n ** 62n]), sn.zeros([0, 2], 'float16')] };
      const there = sn.to(given, device);
      expect([there.large, ...there.others].map((x) => x.device)).toEqual([device, device, device]);
      const back = sn.to([sn.neg(there.large), ...there.others], FIRST);
      expect(back.map(list)).toEqual([list(sn.neg(given.large)), [2n ** 62n], []]);
    });
    expect(usedOn(device)).toBe(before);
  });

  it('orders a copy against the work on both sides, with no wait in between', () => {
    const length = FIRST === 'cpu' ? 2000 : 1 << 24;
    let x = sn.zeros([length]);
    for (let i = 0; i < 40; i++) {
      const old = x;
      x = sn.scope(() => sn.to(sn.add(old, 1), i % 2 ? FIRST : SECOND));
      old.dispose();
    }
    expect([...list(sn.min(x)), ...list(sn.max(x))]).toEqual([40, 40]);
  });

  it('does not launder a failed check', () => {
    const spoilt = sn.take(noise([6, 400]), sn.cast(sn.tensor([0, 1, 9]), 'int32'));
    expect(() => sn.to(spoilt, SECOND)).toThrow(expect.objectContaining({ code: 'INDEX_OUT_OF_RANGE' }));
  });

  it('is needed before an op on two devices, and refused in a compiled function', () => {
    const x = sn.ones([2]);
    expect(() => sn.add(x, sn.to(x, SECOND))).toThrow(/^add: .*must be on one device/);
    expect(() => sn.compile((given) => sn.to(given, SECOND))(x)).toThrow('a compiled function runs on one device');
  });

  it('passes gradients back, to the second order', () => {
    const cube = (x) => sn.sum(sn.mul(sn.to(sn.square(x), SECOND), sn.to(x, SECOND)));
    const slope = sn.grad(cube)(sn.tensor([1, 2]));
    expect([slope.device, ...list(slope)]).toEqual([FIRST, 3, 12]);
    expectClose(sn.grad((x) => sn.sum(sn.grad(cube)(x)))(sn.tensor([1, 2])), [6, 12]);
  });

  it('trains a model that is split over two devices as it trains on one', async ({ annotate }) => {
    sn.configure({ precision: 'fp32' });
    const [x, y] = [noise([32, 40]), noise([32, 4])];
    function train(device) {
      sn.random.seed(3);
      const [body, head] = [new sn.nn.Linear(40, 48), sn.to(new sn.nn.Linear(48, 4), device)];
      const model = new sn.nn.Sequential(body, sn.tanh, (hidden) => sn.to(hidden, device), head);
      const optimizer = new sn.optim.AdamW(model, { learningRate: 0.01 });
      const losses = Array.from({ length: 20 }, () =>
        sn.scope(() => {
          const [loss, gradients] = sn.valueAndGrad((net) => sn.mseLoss(net.forward(x), sn.to(y, device)))(model);
          optimizer.step(gradients);
          return list(loss)[0];
        }),
      );
      expect([body.weight.device, head.weight.device]).toEqual([FIRST, device]);
      return losses;
    }
    const split = train(SECOND);
    await annotate(`the loss goes from ${split[0]} to ${split.at(-1)}`);
    expect(split.at(-1)).toBeLessThan(split[0] / 4);
    expectClose(split, train(FIRST), 1e-4);
  });
});
