// The tensor API: a compiled step of LoRA on GPT-2, with each batch padded to its longest row.

import * as sn from '@sinter/tensor';
import { Random } from '../../models/random.js';
import type { Job, Parity } from '../job.js';
import { errorOf, type Outputs, type Request, type Sample, type Service, type Subject } from '../subject.js';
import { LoraGpt2, SMALL, TINY } from './gpt2.js';
import { exactly, readAndDispose, usageFromNow } from './tensor.js';

const PADDING_LABEL = -100;

/** Its gradient rests on the whole backward pass. */
const WATCHED = 'blocks.0.adapter.down';

interface Batch extends Request {
  readonly dims: readonly number[];
  readonly tokens: Int32Array;
  readonly labels: Int32Array;
}

function batchOf(random: Random, tiny: boolean): Batch {
  const [rows, length] = tiny ? [2, random.integer(4, 16)] : [8, random.integer(24, 256)];
  const [tokens, labels] = [new Int32Array(rows * length), new Int32Array(rows * length).fill(PADDING_LABEL)];
  const token = (): number => random.integer(0, (tiny ? TINY : SMALL).vocabulary - 1);
  for (let row = 0; row < rows; row++) {
    const text = Array.from({ length: 1 + (row === 0 ? length : random.integer(2, length)) }, token);
    tokens.set(text.slice(0, -1), row * length);
    labels.set(text.slice(1), row * length);
  }
  return { shape: `${rows}x${length}`, size: length, dims: [rows, length], tokens, labels };
}

const uploaded = ({ dims, tokens, labels }: Batch): sn.Tensor[] => [sn.tensor(tokens, dims), sn.tensor(labels, dims)];

const lossAndGradients = sn.valueAndGrad((model: LoraGpt2, tokens: sn.Tensor, labels: sn.Tensor) =>
  sn.crossEntropy(model.forward(tokens), labels, { axis: -1, ignoreIndex: PADDING_LABEL }),
);

export function loraSubject({ count, tiny }: Job): Subject {
  const requests = Array.from({ length: count }, (_, request) => batchOf(new Random(request), tiny));

  async function create(): Promise<Service> {
    sn.random.seed(1);
    const model = new LoraGpt2(tiny ? TINY : SMALL);
    const optimizer = new sn.optim.AdamW(model, { learningRate: 1e-4 });
    const step = sn.compile((tokens: sn.Tensor, labels: sn.Tensor) => {
      const [loss, gradients] = lossAndGradients(model, tokens, labels);
      optimizer.step(gradients);
      return [loss, gradients[WATCHED]];
    });

    function run(request: number): Promise<Outputs> {
      const [tokens, labels] = uploaded(requests[request]);
      const results = step(tokens, labels);
      sn.dispose([tokens, labels]);
      return readAndDispose(results);
    }

    function withoutUpdate(tokens: sn.Tensor, labels: sn.Tensor): sn.Tensor[] {
      const [loss, gradients] = lossAndGradients(model, tokens, labels);
      return [loss, gradients[WATCHED]];
    }

    /** The weights have moved on, so the last two sampled batches are run again from where they are now. */
    async function parity(samples: readonly Sample[]): Promise<Parity> {
      const errors: number[] = [];
      for (const { request } of samples.slice(-2)) {
        const expected = await exactly(withoutUpdate, uploaded(requests[request]));
        errors.push(await errorOf(await run(request), expected));
      }
      return { error: Math.max(...errors) };
    }
    return { run, usage: usageFromNow(), parity };
  }
  return { requests, create };
}
