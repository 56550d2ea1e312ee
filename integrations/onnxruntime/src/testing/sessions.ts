// Runs a model on Sinter and on the stock CPU provider, and compares the two.

import { decode } from '@sinter/core';
import * as ort from 'onnxruntime-node';
import { expect, onTestFinished } from 'vitest';
import { explain, register, stats } from '../index.js';
import { single } from './models.js';
import { withOpenAxes } from './open-axes.js';

register(ort);

async function released(creating) {
  const session = await creating;
  onTestFinished(() => session.release());
  return session;
}

/** An idle pool of ONNX Runtime's threads would spin, which takes as much of the CPU as the tests do. */
const QUIET = { logSeverityLevel: 4, extra: { session: { intra_op: { allow_spinning: '0' } } } };

/** A session in full precision that is released when the test ends. */
export function onSinter(model, provider = {}, options = {}) {
  const executionProviders = [{ name: 'sinter', precision: 'fp32', ...provider }];
  return released(ort.InferenceSession.create(model, { executionProviders, ...QUIET, ...options }));
}

export const onCpu = (model, options = {}) =>
  released(ort.InferenceSession.create(model, { executionProviders: ['cpu'], ...QUIET, ...options }));

/** Gives a function that tells how many programs have been compiled since now, by any session on the same device. */
export function compilesSince(session) {
  const before = stats(session).programsCompiled;
  return () => stats(session).programsCompiled - before;
}

export const numbersOf = ({ type, data }) => (type === 'string' ? data : [...decode(data, type)]);

const TOLERANCES = { float16: 2e-3, float32: 2e-5, float64: 1e-12 };

/** Each float is within a tolerance of its own size, or of 1 if that is larger. All else is exact. */
export function expectNumbers(actual, expected, tolerance = TOLERANCES.float32) {
  const isClose = (x, i) => Math.abs(x - expected[i]) <= tolerance * Math.max(1, Math.abs(expected[i]));
  const settled = actual.map((x, i) => (Number.isFinite(expected[i]) && isClose(x, i) ? expected[i] : x));
  expect(settled).toEqual(expected);
}

export function expectOutputs(actual, expected) {
  expect(Object.keys(actual).sort()).toEqual(Object.keys(expected).sort());
  for (const [name, { type, dims }] of Object.entries(expected)) {
    expect({ name, type: actual[name].type, dims: actual[name].dims }).toEqual({ name, type, dims });
    expectNumbers(numbersOf(actual[name]), numbersOf(expected[name]), TOLERANCES[type] ?? 0);
  }
}

/** Gives the Sinter session, once it has matched the CPU provider on every set of feeds. */
export async function expectParity(model, feedSets, provider = { strict: true }, options = {}) {
  const [session, reference] = [await onSinter(model, provider, options), await onCpu(model, options)];
  for (const feeds of [feedSets].flat()) expectOutputs(await session.run(feeds), await reference.run(feeds));
  return session;
}

/** As `expectParity`, and the runs must have needed `count` programs. */
export async function expectPrograms(count, model, feedSets, provider = { strict: true }, options = {}) {
  const [session, reference] = [await onSinter(model, provider, options), await onCpu(model, options)];
  const compiled = compilesSince(session);
  for (const feeds of feedSets) expectOutputs(await session.run(feeds), await reference.run(feeds));
  expect(compiled()).toBe(count);
  return session;
}

/** Without ONNX Runtime's optimiser, which would fold or remove some nodes before Sinter saw them. */
export const AS_WRITTEN = { graphOptimizationLevel: 'disabled' };

/** What the programs of the latest run have pinned. */
export const pinsOf = (session) => explain(session).steps.flatMap(({ pins }) => pins ?? []);

/** One program matches the CPU provider at every size that both accept, unless the rule says that it pins a size. */
async function expectGeneralParity(...description) {
  const { rule, model, feeds, variants } = withOpenAxes(...description);
  const [session, reference] = [await onSinter(model, { strict: true }, AS_WRITTEN), await onCpu(model, AS_WRITTEN)];
  expectOutputs(await session.run(feeds), await reference.run(feeds));
  const pins = pinsOf(session).join('; ');
  expect(pins).not.toMatch(rule.pins ? /no general form/ : /no general form|pins [^;]*_axis/);
  const exact = await onSinter(model, { strict: true, deterministic: true }, AS_WRITTEN);
  for (const variant of variants) {
    const compiled = compilesSince(session);
    const actual = await session.run(variant).catch(() => undefined);
    if (!actual) {
      await expect(exact.run(variant)).rejects.toThrow();
      continue;
    }
    const shapes = JSON.stringify(Object.values(variant).map(({ dims }) => dims));
    if (!pins) expect(compiled(), `programs compiled for ${shapes}`).toBe(0);
    const expected = await reference.run(variant, { logSeverityLevel: 4 }).catch(() => exact.run(variant));
    expectOutputs(actual, expected);
  }
}

/** Takes the arguments of `single`. It checks the exact program, and the general one at several sizes. */
export async function expectOpParity(op, operands, attributes, options) {
  const { model, feeds } = single(op, operands, attributes, options);
  const session = await expectParity(model, feeds, { strict: true }, AS_WRITTEN);
  expect(explain(session).nodes).toEqual([
    { op: op.split('@')[0], name: options?.outputs?.[0] ?? 'y', provider: 'sinter' },
  ]);
  await expectGeneralParity(op, operands, attributes, options);
}

/** Takes the arguments of `single`, and gives Sinter's result. */
export async function runOp(op, operands, attributes = {}, options = {}) {
  const { model, feeds } = single(op, operands, attributes, options);
  const session = await onSinter(model, { strict: true }, AS_WRITTEN);
  return (await session.run(feeds)).y;
}
