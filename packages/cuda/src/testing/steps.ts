import {
  arrayTypeOf,
  byteLengthOf,
  bytesOf,
  compileGeneral,
  compileGraph,
  complete,
  describeStep,
  inflate,
  parameter,
  policyOf,
  targetWith,
} from '@sinter/core';
import { evaluate } from '@sinter/cpu';
import { dataOf, expectClose, graphOf } from '../../../cpu/src/testing/cases.js';
import { PackedLaunches } from '../launches.js';

/** Every step that a case compiles to, with the data that the reference gives it and makes of it. */
export function stepsOf(testCase, precision = 'fp32', fused = []) {
  const { prepare, main } = complete(compileGraph(graphOf(testCase), precision, targetWith(fused)));
  const steps = [];
  const run = ({ program, inputs }, available) => {
    const contents = inputs.map((index) => available[index]);
    for (const step of program.steps) {
      const body = inflate(step.body);
      const data = step.inputs.map((id) => contents[id]);
      const expected = evaluate(body, data);
      for (const [i, id] of step.outputs.entries()) contents[id] = expected[i];
      const { ops, shapes } = describeStep(step.body);
      steps.push({ body, data, expected, label: `${ops} (${shapes})` });
    }
    return contents.filter((_, id) => program.buffers[id].place.kind === 'output');
  };
  const given = dataOf(testCase);
  run(main, [...given, ...(prepare ? run(prepare, given) : [])]);
  return steps;
}

/** Runs a candidate on buffers of exactly the step's sizes, so that a memory checker sees any access beyond them. */
export function checkCandidate(device, { body, data, expected, label }, candidate, tolerance) {
  const { gpu, kernels } = device.context;
  const { addon, handle } = gpu;
  complete(kernels.prepare(candidate.kernels));
  const sizes = [...[...body.parameters, ...body.outputs].map(byteLengthOf), Math.max(candidate.scratch, 1)];
  const addresses = sizes.map((bytes) => addon.allocate(handle, bytes));
  try {
    for (const [i, bytes] of sizes.slice(0, -1).entries()) {
      addon.upload(handle, addresses[i], data[i] ? bytesOf(data[i]) : new Uint8Array(bytes).fill(0xff));
    }
    new PackedLaunches(gpu, kernels.launchesOf(candidate)).run(addresses);
    body.outputs.forEach(({ dtype, size }, i) => {
      const actual = new (arrayTypeOf(dtype))(size);
      device.download({ address: addresses[data.length + i] }, bytesOf(actual));
      expectClose(actual, expected[i], dtype, tolerance, `${label} by ${candidate.name}, output ${i}`);
    });
  } finally {
    for (const address of addresses) addon.free(handle, address);
  }
}

/** A candidate of a general program, at the sizes of one run. */
export const boundCandidate = ({ kernels, scratch }, binding) => ({
  name: `general, at ${binding.variables}`,
  kernels: kernels.map((kernel) => ({
    ...kernel,
    sizes: binding.shapeOf(kernel.sizes),
    blocks: binding.of(kernel.blocks),
  })),
  scratch: binding.of(scratch),
});

/** The last step of what `build` makes of float16 inputs with the sizes `shapes`, which are of `env`. */
export function generalStepOf(env, shapes, build) {
  const parameters = shapes.map((dims) => parameter({ dims, dtype: 'float16' }));
  const graph = { parameters, outputs: [build(...parameters)] };
  const { main } = complete(compileGeneral(graph, env, policyOf('tf32'), targetWith(['scores', 'attend'])));
  return inflate(main.program.steps.at(-1).body);
}
