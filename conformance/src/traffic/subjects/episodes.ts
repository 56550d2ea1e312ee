// tfjs: REINFORCE, with one update of the policy for each episode, however long it was.

import * as tf from '@tensorflow/tfjs';
import { onCpuBackend, openSinter, portable } from '../../frontends/tfjs-backends.js';
import { Random } from '../../models/random.js';
import type { Job, Parity } from '../job.js';
import { errorOf, type Outputs, type Request, type Sample, type Service, type Subject } from '../subject.js';
import { readAndDispose, seededTensor, usageFromNow } from './tfjs.js';

const [OBSERVED, ACTIONS] = [8, 4];
const DISCOUNT = 0.98;

interface Episode extends Request {
  readonly states: Float32Array;
  readonly actions: Int32Array;
  /** The discounted sum of the rewards from each moment on. */
  readonly returns: Float32Array;
}

function episodeOf(random: Random, tiny: boolean): Episode {
  const length = tiny ? random.integer(3, 30) : random.integer(10, 500);
  const returns = random.array(length, 0, 1);
  for (let moment = length - 2; moment >= 0; moment--) returns[moment] += DISCOUNT * returns[moment + 1];
  const actions = Int32Array.from({ length }, () => random.integer(0, ACTIONS - 1));
  return { shape: `${length} moments`, size: length, states: random.array(length * OBSERVED, -1, 1), actions, returns };
}

/** `weights` has each layer's matrix and then its bias. */
function lossOf(weights: readonly tf.Tensor[], { size, states, actions, returns }: Episode): tf.Scalar {
  let x: tf.Tensor = tf.tensor2d(states, [size, OBSERVED]);
  for (let i = 0; i < weights.length; i += 2)
    x = tf.add(tf.matMul(i === 0 ? x : tf.tanh(x), weights[i]), weights[i + 1]);
  const chosen = tf.sum(tf.mul(tf.logSoftmax(x), tf.oneHot(tf.tensor1d(actions, 'int32'), ACTIONS)), 1);
  return tf.neg(tf.mean(tf.mul(chosen, tf.tensor1d(returns))));
}

export function episodesSubject({ count, tiny }: Job): Subject {
  const requests = Array.from({ length: count }, (_, request) => episodeOf(new Random(request), tiny));

  async function create(): Promise<Service> {
    const sinter = await openSinter();
    const widths = [OBSERVED, ...(tiny ? [8] : [128, 128]), ACTIONS];
    const random = new Random(count);
    const weights = widths
      .slice(1)
      .flatMap((width, i) => [
        seededTensor(random, [widths[i], width], Math.sqrt(3 / widths[i])),
        seededTensor(random, [width], 0.1),
      ])
      .map((initial) => tf.variable(initial));
    const optimizer = tf.train.adam(1e-3);

    /** Gives the loss and the first layer's gradient, which rests on the whole backward pass. */
    const run = (request: number): Promise<Outputs> =>
      readAndDispose(
        tf.tidy(() => {
          const { value, grads } = tf.variableGrads(() => lossOf(weights, requests[request]), weights);
          optimizer.applyGradients(weights.map(({ name }) => ({ name, tensor: grads[name] })));
          return [value, grads[weights[0].name]];
        }),
      );

    /** The weights have moved on, so each sampled episode is run again from where they are now. */
    async function parity(samples: readonly Sample[]): Promise<Parity> {
      const errors: number[] = [];
      for (const { request } of samples) {
        const copies = portable(weights);
        const actual = await run(request);
        const expected = await onCpuBackend(() => {
          const { value, grads } = tf.valueAndGrads((...own) => lossOf(own, requests[request]))(copies());
          return readAndDispose([value, grads[0]]);
        });
        errors.push(await errorOf(actual, expected));
      }
      return { error: Math.max(...errors) };
    }
    return { run, usage: usageFromNow(sinter), parity };
  }
  return { requests, create };
}
