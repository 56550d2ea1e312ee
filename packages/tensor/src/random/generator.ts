// Each device has one generator: the key of a counter-based random function, which every draw steps. It is a variable,
// so compiled functions follow it and checkpoints hold it.

import { hash, randomBytes } from 'node:crypto';
import { add, invalid, type Value } from '@sinter/core';
import type { Runtime } from '@sinter/runtime';
import { checkBounds } from '../bounds.js';
import type { Recording } from '../record.js';
import { activeTrace, rebind } from '../trace.js';
import { Variable } from '../variable.js';

const keyIn = (bytes: Buffer): Uint32Array => Uint32Array.of(bytes.readUInt32LE(0), bytes.readUInt32LE(4));

let firstKey = keyIn(randomBytes(8));

const generators = new Map<Runtime, Variable>();

const startOn = (runtime: Runtime): Value => runtime.fromHost(firstKey, [2], 'uint32');

export function generatorOf(runtime: Runtime): Variable {
  const generator = generators.get(runtime) ?? new Variable(runtime, startOn(runtime), false);
  generators.set(runtime, generator);
  return generator;
}

/** Counts from the last key that is known, so that no key waits for a chain of earlier ones. */
function stepped(key: Value): Value {
  const offset = key.inputs[1]?.op;
  const isStep = key.op.kind === 'elementwise' && key.op.name === 'add' && offset.kind === 'literal';
  return isStep ? add(key.inputs[0], Number(offset.value) + 1) : add(key, 1);
}

/** A key for core's `random` that no other draw gets. It is good until the op is recorded. */
export function drawKey(from: Recording): Value {
  const { handle } = generatorOf(from.runtime);
  const key = from.temporary(from.runtime.hold(handle.value));
  rebind(handle, from.runtime.hold(stepped(key)));
  return key;
}

/**
 * Restarts the random numbers of every device. Equal seeds give equal numbers, compiled or not and on any device. A
 * process that never calls it starts from the system's entropy.
 */
export function seed(seed: number): void {
  checkBounds('seed', 'a whole number', { 'the seed': seed });
  if (activeTrace()) invalid('seed', 'a compiled function cannot seed; call it outside');
  // Hashing keeps the keys of neighbouring seeds far apart.
  firstKey = keyIn(hash('sha256', String(seed), 'buffer'));
  for (const [runtime, { own }] of generators) rebind(own, startOn(runtime));
}
