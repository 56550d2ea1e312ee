// One rank of a job, on the built packages. It prints what it has seen as JSON.
//
//   node rank.mjs SCENARIO TIMEOUT_MS

import * as sn from '@sinter/tensor';

const [scenario, timeoutMs] = process.argv.slice(2);
const list = (x) => Array.from(x.dataSync(), Number);

function attempt(work) {
  try {
    return work();
  } catch (error) {
    return `${error.code}: ${error.message}`;
  }
}

const ROWS = 8;
const numbers = (shape, seed) =>
  sn.tensor(
    Float32Array.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => Math.sin(seed + i * i)),
    shape,
  );

/** Ten steps on this rank's part of each batch. Only rank 0 starts from the weights that a group of one has. */
function train(group, makeStep) {
  sn.random.seed(1 + group.rank);
  const { Conv2d, Linear, Sequential } = sn.nn;
  const model = new Sequential(
    new Conv2d(3, 8, 3),
    sn.tanh,
    (x) => sn.flatten(x, 1),
    new Linear(128, 33),
    sn.tanh,
    new Linear(33, 5),
  );
  const start = Object.values(model.state()).flatMap(list);
  const optimizer = new sn.optim.SGD(model, { learningRate: 0.1, momentum: 0.9 });
  const gradients = (x, y) => sn.valueAndGrad((net) => sn.mseLoss(net.forward(x), y))(model);
  const step = makeStep(model, gradients, ([loss, means]) => {
    optimizer.step(means);
    return loss;
  });
  const own = (x) => sn.split(x, ROWS / group.size, 0)[group.rank];
  const losses = [];
  const used = [];
  for (let i = 0; i < 10; i++) {
    sn.scope(() => void losses.push(...list(step(own(numbers([ROWS, 3, 6, 6], i)), own(numbers([ROWS, 5], -i))))));
    used.push(sn.stats().memory.used);
  }
  return { start, losses, growth: used[9] - used[5], weights: Object.values(model.state()).flatMap(list) };
}

function collectives(group) {
  const { rank } = group;
  const int64 = sn.tensor([2n ** 60n + BigInt(rank)]);
  const sums = group.sum({ big: int64, none: sn.zeros([0]), nested: [sn.tensor([[rank, 1]]), 'text'] });
  const large = group.average(sn.full([300_001], rank)).dataSync();
  group.barrier();
  return {
    sums: [String(sums.big.dataSync()), sums.none.shape, list(sums.nested[0]), sums.nested[1]],
    half: list(group.average(sn.tensor([60000], { dtype: 'float16' }))),
    large: [large[0], large.at(-1)],
    gathered: group.gather([sn.tensor(rank), sn.tensor([rank > 0, true])]).map((x) => [x.shape, list(x)]),
    broadcast: list(group.broadcast(sn.tensor([rank, 7], { dtype: 'int16' }), 1)),
  };
}

/** Rank 1 drops out in the third round, while rank 0 is blocked in a read. */
function dropOut(group, drop) {
  const round = () => group.sum(sn.ones([2000]));
  const [earlier] = [round(), round()];
  group.barrier();
  if (group.rank === 1) drop();
  const start = performance.now();
  const read = attempt(() => list(sn.neg(round()))[0]);
  return {
    read,
    waited: performance.now() - start,
    later: attempt(() => group.barrier()),
    earlier: list(sn.neg(earlier))[0],
  };
}

const pause = (milliseconds) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);

const SCENARIOS = {
  train: (group) => ({
    compiled: train(group, (...parts) => group.compile(...parts)),
    eager: train(group, (model, gradients, update) => {
      group.broadcastState(model);
      return (x, y) => update(group.average(gradients(x, y)));
    }),
    ...(group.size > 1 && { collectives: collectives(group) }),
  }),
  killed: (group) =>
    dropOut(group, () => {
      pause(300);
      process.kill(process.pid, 'SIGKILL');
    }),
  stuck: (group) => dropOut(group, () => pause(Infinity)),
  ended: (group) => dropOut(group, () => process.exit(0)),
  disagreeing: (group) => attempt(() => list(group.sum(sn.ones([2 + group.rank])))),
};

sn.configure({ precision: 'fp32' });
const result = await sn.distributed
  .init({ timeoutMs: Number(timeoutMs) })
  .then(SCENARIOS[scenario], (error) => `${error.code}: ${error.message}`);
console.log(JSON.stringify(result));
