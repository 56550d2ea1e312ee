import {
  DynamicCache,
  InterruptableStoppingCriteria,
  LogitsProcessor,
  LogitsProcessorList,
  random,
} from '@huggingface/transformers';
import { findRuntime } from '@sinter/runtime';
import { afterEach, expect, it, vi } from 'vitest';
import { accelerate, explain, stats } from '../index.js';
import { loadDecoder, promptOf, sinter } from '../testing/transformers-models.js';

afterEach(() => vi.restoreAllMocks());

const [stock, fast] = [await loadDecoder(), accelerate(await loadDecoder(sinter()))];
const prompt = promptOf([3, 14, 15, 9]);
const tokensOf = async (model, options) =>
  (await model.generate({ ...prompt, max_new_tokens: 8, ...options })).tolist();
const [plain] = await tokensOf(stock);

it.for([
  {},
  { max_new_tokens: 1 },
  { repetition_penalty: 3 },
  { eos_token_id: Number(plain[6]) },
  { eos_token_id: Number(plain[5]), min_new_tokens: 4 },
  { suppress_tokens: [Number(plain[5])], begin_suppress_tokens: [Number(plain[4])] },
  { bad_words_ids: [[Number(plain[4])]], forced_eos_token_id: 7 },
  { ...promptOf([3]), forced_bos_token_id: 2 },
  { do_sample: true, top_k: 1 },
])("gives the stock loop's tokens with %o", async (options) => {
  expect(await tokensOf(fast, options)).toEqual(await tokensOf(stock, options));
  expect(explain(fast).generate).toEqual({ loop: 'device' });
});

it('downloads only tokens, each after the next step is queued, and leaves nothing on the device', async () => {
  const runtime = findRuntime();
  await tokensOf(fast);
  const { memory, programsRun, programsCompiled } = runtime.stats();
  const reads = vi.spyOn(runtime, 'readInto');
  const heard = [];
  const streamer = { put: (tokens) => heard.push([tokens[0].at(-1), stats().programsRun - programsRun]), end: vi.fn() };
  await tokensOf(fast, { streamer });
  expect(reads.mock.calls.map(([{ shape }]) => shape)).toEqual(new Array(8).fill([1, 1]));
  expect(heard.map(([token]) => token)).toEqual(plain.slice(3));
  // A step is two runs. How far ahead they are queued depends on how fast they go.
  for (const [i, least] of [0, 4, 6, 8, 10, 12, 14, 16, 16].entries())
    expect(heard[i][1]).toBeGreaterThanOrEqual(least);
  expect([heard[1][1], heard[8][1]]).toEqual([4, 16]);
  expect(streamer.end).toHaveBeenCalledOnce();
  expect(runtime.stats()).toMatchObject({ memory: { used: memory.used }, programsCompiled });
});

it('serves a left-padded batch whose positions come from its mask', async () => {
  const batch = promptOf([3, 14, 15, 9], [8, 2]);
  const [own, reference] = [accelerate(await loadDecoder(sinter(), 'plain')), await loadDecoder({}, 'plain')];
  const options = { ...batch, repetition_penalty: 1.5 };
  expect(await tokensOf(own, options)).toEqual(await tokensOf(reference, options));
  expect(explain(own).generate).toEqual({ loop: 'device' });
});

it('returns the cache without the step that ran ahead, and goes on from it', async () => {
  const options = { ...prompt, max_new_tokens: 8, eos_token_id: Number(plain[6]), return_dict_in_generate: true };
  const [first, expected] = [await fast.generate(options), await stock.generate(options)];
  expect(first.past_key_values).toBeInstanceOf(DynamicCache);
  expect(first.past_key_values.get_seq_length()).toBe(expected.past_key_values.get_seq_length());
  const { past_key_values } = first;
  const longer = promptOf([...first.sequences.tolist()[0].map(Number), 5, 6]);
  const tokens = await tokensOf(fast, { ...longer, past_key_values });
  expect(tokens).toEqual(await tokensOf(stock, longer));
  expect(past_key_values.get_seq_length()).toBe(tokens[0].length - 1);
  await past_key_values.dispose();
});

it('repeats its draws for a seed of its own or of the library', async () => {
  const draw = (options) => tokensOf(fast, { do_sample: true, temperature: 5, top_k: 20, top_p: 0.95, ...options });
  const seeded = () => {
    random.seed(4);
    return draw();
  };
  const [a, b, c, d, e] = [
    await draw({ seed: 1 }),
    await draw({ seed: 1 }),
    await seeded(),
    await seeded(),
    await draw(),
  ];
  expect([b, d]).toEqual([a, c]);
  expect(new Set([a, c, e].map(String)).size).toBe(3);
  expect(await draw({ top_p: 1e-3 })).toEqual([plain]);
  await expect(draw({ seed: -1 })).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
});

it('can be interrupted from the event loop, and frees all when a streamer or the model fails', async () => {
  const fast = accelerate(await loadDecoder(sinter()));
  await tokensOf(fast);
  // The steps that were queued beyond the last token hold their flags until they are done.
  await findRuntime().finished();
  const { used } = stats().memory;
  const interrupt = new InterruptableStoppingCriteria();
  const put = ([{ length }]) => length === 1 && setImmediate(() => interrupt.interrupt());
  expect((await tokensOf(fast, { stopping_criteria: interrupt, streamer: { put, end() {} } }))[0].length).toBeLessThan(
    8,
  );
  const fail = ([{ length }]) => expect(length, 'stop here').not.toBe(1);
  await expect(tokensOf(fast, { streamer: { put: fail } })).rejects.toThrow('stop here');
  await expect(tokensOf(fast, promptOf([3, 14, 15, 99]))).rejects.toMatchObject({ code: 'INDEX_OUT_OF_RANGE' });
  await findRuntime().finished();
  expect(stats().memory.used).toBe(used);
});

class Odd extends LogitsProcessor {
  _call(_, logits) {
    logits.data[Number(plain[4])] = -Infinity;
    return logits;
  }
}

it.for([
  [{ no_repeat_ngram_size: 1 }, 'NoRepeatNGramLogitsProcessor'],
  [{ num_beams: 2 }, 'num_beams'],
  [{ logits_processor: Object.assign(new LogitsProcessorList(), { processors: [new Odd()] }) }, 'Odd'],
])('leaves %o to the stock loop, and says why', async ([options, reason]) => {
  const before = stats().fallbacks.generate ?? 0;
  const streamer = { put: vi.fn(), end: vi.fn() };
  expect(await tokensOf(fast, { ...options, streamer })).toEqual(await tokensOf(stock, options));
  expect(explain({ model: fast }).generate).toEqual({ loop: 'stock', reason: expect.stringContaining(reason) });
  expect([streamer.put.mock.calls.length, stats().fallbacks.generate]).toEqual([9, before + 1]);
});

it('generates on a model that has a node on the CPU provider', async () => {
  const [own, reference] = [
    accelerate(await loadDecoder(sinter({ strict: false }), 'mixed')),
    await loadDecoder({}, 'mixed'),
  ];
  expect(await tokensOf(own)).toEqual(await tokensOf(reference));
  expect(explain(own).generate).toEqual({ loop: 'device' });
});

it("is harmless twice, on the CPU provider's models and on those that cannot generate", async () => {
  const { generate } = fast;
  expect(accelerate(fast).generate).toBe(generate);
  expect(await tokensOf(accelerate(await loadDecoder()))).toEqual([plain]);
  const pipeline = { model: { sessions: {}, can_generate: false } };
  expect(accelerate(pipeline)).toBe(pipeline);
  expect(() => accelerate(Promise.resolve(fast))).toThrow('not a Promise');
});
