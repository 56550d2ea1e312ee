import { Tensor } from '@huggingface/transformers';
import { OrtSession } from '@sinter/native';
import { afterEach, expect, it, vi } from 'vitest';
import { accelerate, explain } from '../index.js';
import { speech } from '../testing/plain-exports.js';
import { loadWhisper, sinter } from '../testing/transformers-models.js';

afterEach(() => vi.restoreAllMocks());

const [stock, plain, fast] = [
  await loadWhisper(),
  await loadWhisper(sinter()),
  accelerate(await loadWhisper(sinter())),
];
const request = (options) => ({ inputs: new Tensor(speech()), max_new_tokens: 10, ...options });

it("gives the stock loop's tokens, with or without accelerate, and never through ONNX Runtime's threads", async () => {
  const throughOrt = vi.spyOn(OrtSession.prototype, 'run');
  const options = request();
  const expected = (await stock.generate(options)).tolist();
  for (const model of [plain, fast]) expect((await model.generate(options)).tolist()).toEqual(expected);
  expect(explain(fast).generate).toEqual({ loop: 'device' });
  expect(throughOrt).not.toHaveBeenCalled();
});

it('applies the rules for timestamps on the device', async () => {
  const kinds = [];
  for (const repetition_penalty of [1, 4, 8]) {
    const options = request({ return_timestamps: true, min_new_tokens: 10, repetition_penalty });
    const expected = (await stock.generate(options)).tolist();
    kinds.push(expected[0].map((token) => (token > 42 ? 't' : 'w')).join(''));
    expect((await fast.generate(options)).tolist()).toEqual(expected);
  }
  expect(kinds.join()).toMatch(/wttw/);
  expect(explain(fast).generate).toEqual({ loop: 'device' });
});

it('leaves the times of words to the stock loop, which reads attentions that were not computed at first', async () => {
  const options = request({ return_token_timestamps: true, max_new_tokens: 4 });
  const [actual, expected] = [await fast.generate(options), await stock.generate(options)];
  expect(actual.token_timestamps.tolist()).toEqual(expected.token_timestamps.tolist());
  const numbers = ({ cross_attentions }) => cross_attentions.flat().flatMap(({ data }) => [...data]);
  expect(numbers(actual)).toEqual(numbers(expected).map((x) => expect.closeTo(x, 4)));
  expect(explain(fast).generate).toEqual({ loop: 'stock', reason: expect.stringContaining('attentions') });
});
