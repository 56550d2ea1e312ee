// Runs tfjs-core's own specs on the backend `sinter`, in fp32. `npm run build` bundles them first.
//
//   node conformance/tfjs-suite/run.mjs [--shard i/n] [--grep pattern]
//
// --shard  runs the i-th of n parts, counting from 1
// --grep   runs the specs whose full name matches

import { createRequire } from 'node:module';
import { parseArgs } from 'node:util';
import { cast, reshape, take } from '@sinter/core';
import Jasmine from 'jasmine';
import { SKIPS } from './skips.mjs';

const MAX_SKIPS = 10;

/** @param {string} message */
function refuse(message) {
  console.error(message);
  process.exit(2);
}

const { values } = parseArgs({ options: { shard: { type: 'string', default: '1/1' }, grep: { type: 'string' } } });
const [shard, shards] = /^\d+\/\d+$/.test(values.shard) ? values.shard.split('/').map(Number) : [0, 0];
if (shard < 1 || shard > shards) refuse(`--shard must be i/n with i from 1 to n, not '${values.shard}'`);
if (Object.keys(SKIPS).length > MAX_SKIPS) refuse(`skips.mjs may list ${MAX_SKIPS} specs at most`);
const pattern = new RegExp(values.grep ?? '');

// The stock gradients load first, so that the specs test those that Sinter puts in their place.
const specs = createRequire(import.meta.url)('../dist/tfjs-specs.cjs');
const sinter = await import('@sinter/tfjs');
sinter.configure({ precision: 'fp32', strict: false });
if (!sinter.stats()) sinter.configure({ device: 'cpu' });
const { runtime } = specs.engine().findBackend('sinter');
console.log(`tfjs-core's suite on ${runtime.device.description}, part ${shard} of ${shards}`);

// The device's own count of bytes includes what its cached programs keep, so the runtime's buffers are listed here.
const buffers = new Set();
const { device } = runtime;
const [allocate, free] = [device.allocate.bind(device), device.free.bind(device)];
/** @param {number} bytes */
device.allocate = (bytes) => {
  const buffer = allocate(bytes);
  buffers.add(buffer);
  return buffer;
};
/** @param {object} buffer */
device.free = (buffer) => {
  buffers.delete(buffer);
  free(buffer);
};

/** The flags of index checks stay on the device until some checked result is read. */
function fetchFlags() {
  const zero = runtime.scalar(0, 'float32');
  const checked = runtime.hold(take(reshape(zero, [1]), cast(zero, 'int32'), 0));
  runtime.read(checked);
  runtime.release(checked);
  runtime.release(zero);
}

const runner = new Jasmine();
runner.loadConfig({ random: false });
runner.exitOnCompletion = false;
const { env } = runner;

// Declared outside tfjs's suites, these run around the hooks that open and close each spec's scope.
let dataIdsBefore = 0;
let tensorsBefore = 0;
const dataIds = () => specs.engine().registry.sinter?.numDataIds() ?? 0;
env.beforeEach(() => {
  dataIdsBefore = dataIds();
  tensorsBefore = specs.engine().state.numTensors;
});
env.afterEach(() => {
  // Some specs keep tensors of their own. Data that outlives every tensor is the backend's leak.
  if (specs.engine().state.numTensors > tensorsBefore) return;
  if (dataIds() > dataIdsBefore) env.fail(`the backend leaked ${dataIds() - dataIdsBefore} data ids`);
  const { pendingNodes } = runtime.stats();
  if (dataIds() === 0 && pendingNodes > 0) env.fail(`the runtime leaked ${pendingNodes} pending values`);
});

const unseen = new Set(Object.keys(SKIPS));
/** @type {string[]} */
const skipped = [];
let position = 0;
env.configure({
  specFilter: (spec) => {
    const name = spec.getFullName();
    unseen.delete(name);
    if (position++ % shards !== shard - 1 || !pattern.test(name)) return false;
    if (Object.hasOwn(SKIPS, name)) skipped.push(`${name}: ${SKIPS[name]}`);
    return !Object.hasOwn(SKIPS, name);
  },
});

const counts = { passed: 0, failed: 0 };
/** @param {string} name @param {readonly { message: string }[]} failures */
function report(name, failures) {
  if (failures.length === 0) return;
  counts.failed++;
  console.log(`FAILED ${name}\n${failures.map(({ message }) => `    ${message.slice(0, 400)}`).join('\n')}`);
}

runner.clearReporters();
runner.addReporter({
  specDone: ({ status, fullName, failedExpectations }) => {
    if (status === 'passed') counts.passed++;
    if (status === 'pending') skipped.push(`${fullName}: tfjs skips it`);
    report(fullName, failedExpectations);
  },
  suiteDone: ({ fullName, failedExpectations }) => report(fullName, failedExpectations),
});

specs.defineSpecs('sinter');
const { failedExpectations } = await runner.execute();
report('outside any spec', failedExpectations);
for (const name of unseen) report(name, [{ message: 'skips.mjs lists it, but there is no such spec' }]);
// tfjs has reset its engine by now, so nothing may be left on the device.
fetchFlags();
if (buffers.size > 0) report('after the last spec', [{ message: `${buffers.size} device buffers were never freed` }]);

for (const line of skipped) console.log(`skipped ${line}`);
console.log(`${counts.passed} passed, ${counts.failed} failed, ${skipped.length} skipped`);
process.exitCode = counts.failed > 0 || counts.passed === 0 ? 1 : 0;
