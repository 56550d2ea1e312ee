import { concat, dispose, engine, slice, type Tensor, tidy } from '@tensorflow/tfjs-core';
import { asOneStep } from '../optimizers/steps.js';
import { activeBackend } from '../registration.js';
import { whenRegistered } from './classes.js';
import type { Network } from './model-snapshot.js';
import { predictRecorded } from './recorded-model.js';

type BatchFunction = (batch: Tensor[]) => Tensor[];
type Loop = (run: BatchFunction, ...rest: unknown[]) => unknown;

interface Model extends Network {
  fitLoop: Loop;
  testLoop: Loop;
  predictLoop(inputs: Tensor | Tensor[], batchSize?: number, verbose?: boolean): Tensor | Tensor[];
}

/** Up to this many batches of `predict` make one program, which saves launches. More would be slow to compile. */
const MAX_UNROLLED = 4;

/** These loops gather each batch for the one call. Disposing of it early keeps it out of the program's outputs. */
const batchByBatch = (loop: Loop): Loop =>
  function (this: Model, run, ...rest) {
    const step: BatchFunction = (batch) =>
      asOneStep(() => {
        const results = run(batch);
        dispose(batch);
        return results;
      });
    return loop.call(this, activeBackend() && !engine().isTapeOn() ? step : run, ...rest);
  };

const predictingByBatch = (loop: Model['predictLoop']): Model['predictLoop'] =>
  function (this: Model, inputs, batchSize = 32, verbose = false) {
    const list = Array.isArray(inputs) ? inputs : [inputs];
    const backend = activeBackend();
    const count = list[0].shape[0];
    const usual = count > 0 && !verbose && list.every(({ shape }) => shape[0] === count);
    if (!backend || !usual || engine().isTapeOn()) return loop.call(this, inputs, batchSize, verbose);
    const predict = (batch: Tensor[]): Tensor[] => [loop.call(this, batch, batchSize, verbose)].flat();
    const predictFrom = (start: number): Tensor[] =>
      tidy(() => {
        const batch = list.map((x) => (count <= batchSize ? x : slice(x, start, Math.min(batchSize, count - start))));
        return predictRecorded(backend, this, batch, predict);
      });
    return tidy(() => {
      const parts: Tensor[][] = [];
      for (let start = 0; start < count; start += batchSize) {
        parts.push(count > MAX_UNROLLED * batchSize ? asOneStep(() => predictFrom(start)) : predictFrom(start));
      }
      const outputs = parts[0].map((_, output) => concat(parts.map((part) => part[output])));
      return outputs.length === 1 ? outputs[0] : outputs;
    });
  };

/** tfjs runs a model's loops inside tidies, which would make one ever longer program of all their batches. */
export function installLoops(): void {
  whenRegistered<Model>('Model', (prototype) => {
    prototype.fitLoop = batchByBatch(prototype.fitLoop);
    prototype.testLoop = batchByBatch(prototype.testLoop);
    prototype.predictLoop = predictingByBatch(prototype.predictLoop);
  });
}
