// Runs ONNX's node tests on the provider `sinter`, in fp32. `node scripts/setup.mjs --tests` fetches them.
//
//   node conformance/onnx-suite/run.mjs [--shard i/n | --jobs n] [--grep pattern] [--open] [--verbose]
//
// --shard    runs the i-th of n parts, counting from 1
// --jobs     runs all n parts, each in a process of its own, and adds up their results
// --grep     runs the tests whose name matches
// --open     leaves the inputs' axes open, so that general programs run, and lists the operators that pin one
// --verbose  says why each test was skipped, needed the CPU provider or pinned a size
//
// Every test that the stock CPU provider passes must pass with fallback allowed. When all tests run, 90% of those must
// also pass with `strict: true`; a part is too small a sample to be held to that.

import { fork } from 'node:child_process';
import { once } from 'node:events';
import { parseArgs } from 'node:util';
import { FOLDER, listTests } from './node-tests.mjs';
import { runTests } from './shard.mjs';
import { SKIPS } from './skips.mjs';

const MAX_SKIPS = 10;
const MIN_STRICT_PERCENT = 90;

/** @param {string} message */
function refuse(message) {
  console.error(message);
  process.exit(2);
}

const { values } = parseArgs({
  options: {
    shard: { type: 'string', default: '1/1' },
    jobs: { type: 'string', default: '1' },
    grep: { type: 'string', default: '' },
    open: { type: 'boolean', default: false },
    verbose: { type: 'boolean' },
    // For the processes of --jobs: send the outcomes to the parent.
    send: { type: 'boolean' },
  },
});
const [shard, shards] = /^\d+\/\d+$/.test(values.shard) ? values.shard.split('/').map(Number) : [0, 0];
if (shard < 1 || shard > shards) refuse(`--shard must be i/n with i from 1 to n, not '${values.shard}'`);
if (!/^[1-9]\d*$/.test(values.jobs)) refuse(`--jobs must be a whole number from 1, not '${values.jobs}'`);
const jobs = Number(values.jobs);
if (jobs > 1 && shards > 1) refuse('--shard and --jobs cannot be used together');
const pattern = new RegExp(values.grep);

const everything = listTests();
if (everything.length === 0) refuse(`${FOLDER} holds no tests. Run \`node scripts/setup.mjs --tests\`.`);
if (Object.keys(SKIPS).length > MAX_SKIPS) refuse(`skips.mjs may list ${MAX_SKIPS} tests at most`);
for (const name of Object.keys(SKIPS)) {
  if (!everything.includes(name)) refuse(`skips.mjs lists ${name}, but there is no such test`);
}

/** @param {number} part */
async function runInProcess(part) {
  const flags = ['--send', `--shard=${part}/${jobs}`, `--grep=${values.grep}`, ...(values.open ? ['--open'] : [])];
  const child = fork(new URL(import.meta.url), flags);
  let result;
  child.on('message', (message) => {
    result = message;
  });
  const [code, signal] = await once(child, 'close');
  if (result && code === 0) return result;
  const note = `its process ended with ${signal ?? code}`;
  return { outcomes: [...(result?.outcomes ?? []), { name: `part ${part} of ${jobs}`, status: 'failed', note }] };
}

/** @param {readonly import('./shard.mjs').Outcome[]} outcomes */
function reportPins(outcomes) {
  const operators = new Set();
  for (const { name, pins = [] } of outcomes) {
    const ofAxes = pins.flatMap((pin) => pin.split('; ')).filter((pin) => /_axis\d|no general form/.test(pin));
    if (values.verbose && ofAxes.length > 0) console.log(`pinned ${name}: ${ofAxes.join('; ').slice(0, 400)}`);
    for (const pin of ofAxes) operators.add(pin.includes(' pins ') ? pin.split(' ')[0] : name);
  }
  console.log(`pin an axis: ${[...operators].sort().join(', ') || 'none'}`);
}

/** @param {readonly import('./shard.mjs').Outcome[]} outcomes */
function report(outcomes) {
  for (const { name, status, note } of outcomes.toSorted((a, b) => a.name.localeCompare(b.name))) {
    const label = { failed: 'FAILED', skipped: 'skipped', passed: 'fell back' }[status];
    const shown = status === 'failed' || values.verbose || Object.hasOwn(SKIPS, name);
    if (note && shown) console.log(`${label} ${name}: ${note.replaceAll('\n', ' ').slice(0, 400)}`);
  }
  if (values.open) reportPins(outcomes);
  const [passed, failed, skipped] = ['passed', 'failed', 'skipped'].map(
    (wanted) => outcomes.filter(({ status }) => status === wanted).length,
  );
  const counted = outcomes.filter(({ counts }) => counts);
  const strict = counted.filter((outcome) => outcome.strict).length;
  const percent = counted.length === 0 ? 0 : (100 * strict) / counted.length;
  const tooFew = shards === 1 && values.grep === '' && percent < MIN_STRICT_PERCENT;
  if (tooFew) console.log(`FAILED: at least ${MIN_STRICT_PERCENT}% must pass with strict`);
  console.log(`strict: ${percent.toFixed(1)}% (${strict} of the ${counted.length} that the CPU provider passes)`);
  console.log(`${passed} passed, ${failed} failed, ${skipped} skipped`);
  process.exitCode = failed > 0 || passed === 0 || tooFew ? 1 : 0;
}

const chosen = everything.filter((name, position) => position % shards === shard - 1 && pattern.test(name));
const parts = await Promise.all(
  jobs === 1 ? [runTests(chosen, values.open)] : Array.from({ length: jobs }, (_, i) => runInProcess(i + 1)),
);
if (values.send) {
  process.send(parts[0], () => process.disconnect());
} else {
  console.log(`ONNX's node tests on ${parts.find(({ device }) => device)?.device}, part ${shard} of ${shards}`);
  report(parts.flatMap(({ outcomes }) => outcomes));
}
