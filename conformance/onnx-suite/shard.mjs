// Runs some of the node tests in this process.

import { explain, register } from '@sinter/onnxruntime';
import { configure, findRuntime } from '@sinter/runtime';
import * as ort from 'onnxruntime-node';
import { differenceOf, readTest, withOpenAxes } from './node-tests.mjs';
import { SKIPS } from './skips.mjs';

/**
 * @typedef {object} Outcome
 * @property {string} name
 * @property {'passed' | 'failed' | 'skipped'} status
 * @property {boolean} counts The CPU provider passes it, so it counts towards the strict percentage.
 * @property {boolean} strict It passed with `strict: true`.
 * @property {string} [note] Why it failed, was skipped, or needed the CPU provider.
 * @property {string[]} [pins] What kept its program from serving other sizes.
 */

const SINTER = { name: 'sinter', precision: 'fp32' };

/**
 * @param {import('./node-tests.mjs').NodeTest} test
 * @param {string | object} provider
 * @returns {Promise<{ loaded: boolean, problem?: string, code?: string, pins?: string[] }>}
 */
async function attempt(test, provider) {
  const options = { executionProviders: [provider], logSeverityLevel: 4, intraOpNumThreads: 1 };
  let session;
  try {
    session = await ort.InferenceSession.create(test.model, options);
    const problem = differenceOf(await session.run(test.feeds, { logSeverityLevel: 4 }), test);
    const pins = provider === 'cpu' ? [] : explain(session).steps.flatMap((step) => step.pins ?? []);
    return { loaded: true, problem, pins };
  } catch (error) {
    return { loaded: session !== undefined, problem: error.message, code: error.code };
  } finally {
    await session?.release();
  }
}

/**
 * @param {string} name
 * @param {boolean} open
 * @returns {Promise<Outcome>}
 */
async function runTest(name, open) {
  const given = readTest(name);
  const test = given && open ? withOpenAxes(given) : given;
  const uncounted = { name, counts: false, strict: false };
  if (!test) return { ...uncounted, status: 'skipped', note: 'onnxruntime-node cannot carry its inputs or outputs' };
  const stock = await attempt(test, 'cpu');
  const strict = await attempt(test, { ...SINTER, strict: true });
  const outcome = { name, counts: !stock.problem, strict: !strict.problem, pins: strict.pins };

  if (Object.hasOwn(SKIPS, name)) {
    if (outcome.strict) return { ...outcome, status: 'failed', note: 'skips.mjs lists it, but it passes' };
    return { ...outcome, status: 'skipped', note: SKIPS[name] };
  }
  if (outcome.strict) return { ...outcome, status: 'passed' };
  // What Sinter claims it must compute, whether or not the CPU provider can.
  if (strict.loaded) return { ...outcome, status: 'failed', note: strict.problem };
  if (stock.problem) return { ...outcome, status: 'skipped', note: `the CPU provider fails it: ${stock.problem}` };
  if (strict.code !== 'FALLBACK') return { ...outcome, status: 'failed', note: strict.problem };
  const { problem } = await attempt(test, { ...SINTER, strict: false });
  return { ...outcome, status: problem ? 'failed' : 'passed', note: problem ?? strict.problem };
}

/**
 * @param {readonly string[]} names
 * @param {boolean} open Whether the inputs' axes are left open.
 * @returns {Promise<{ device: string, outcomes: Outcome[] }>}
 */
export async function runTests(names, open) {
  register(ort);
  if (!findRuntime()) configure({ device: 'cpu' });
  const outcomes = [];
  for (const name of names) outcomes.push(await runTest(name, open));
  return { device: findRuntime().device.description, outcomes };
}
