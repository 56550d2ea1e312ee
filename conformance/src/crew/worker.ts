// One of the crew's processes. It keeps the benchmarks that it has loaded until each is measured.

import type { Benchmark } from '../benchmarks/benchmark.js';
import { BENCHMARKS } from '../benchmarks/table.js';
import { chooseDevice } from '../command.js';
import { type Outcome, runCase, thrown, withSettingsOf } from '../outcome.js';
import type { Order } from './crew.js';
import { takingTurns } from './gpu-turns.js';

const { runtime } = chooseDevice();

/** Only a failure or a measurement has an outcome. */
async function obey({ stage, name, context, lock }: Order): Promise<Outcome | undefined> {
  const row = BENCHMARKS.find((benchmark) => benchmark.name === name) as Benchmark;
  if (stage === 'measure') return runCase(row, context, runtime);
  try {
    const work = () => withSettingsOf(row, () => row[stage](context));
    await (stage === 'tune' ? takingTurns(runtime.device, lock, work) : work());
    runtime.synchronize();
    return undefined;
  } catch (error) {
    return thrown(row, error);
  }
}

process.on('message', async (order: Order) => process.send?.({ outcome: await obey(order) }));
process.on('disconnect', () => process.exit());
