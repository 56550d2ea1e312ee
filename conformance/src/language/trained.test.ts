import { accelerate, explain, forTransformers } from '@sinter/onnxruntime';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { spoken } from '../assets/speech.js';
import { loadTransformers } from '../frontends/transformers.js';
import { smolLmFolders } from './models/smollm.js';
import { whisperFolder } from './whisper-case.js';

const PATIENCE = 600_000;
const { AutoFeatureExtractor, AutoModelForCausalLM, AutoTokenizer, WhisperForConditionalGeneration } =
  await loadTransformers();

/** The model on the CPU provider, and accelerated on Sinter. */
async function bothOf(Model, folder, dtype) {
  const stock = await Model.from_pretrained(folder, { dtype });
  const session_options = forTransformers({ strict: true, precision: 'fp32' });
  const own = accelerate(await Model.from_pretrained(folder, { dtype, session_options }));
  onTestFinished(() => Promise.all([stock.dispose(), own.dispose()]));
  return [stock, own];
}

async function expectSameText([stock, own], request, tokenizer, text) {
  const expected = (await stock.generate(request)).tolist();
  expect(tokenizer.decode(expected[0], { skip_special_tokens: true })).toMatch(text);
  expect((await own.generate(request)).tolist()).toEqual(expected);
  expect(explain(own).generate).toEqual({ loop: 'device' });
}

describe("SmolLM2 gives the stock loop's greedy tokens", () => {
  const FORMS = ['fp32', 'q4'];
  let folders;
  beforeAll(async () => {
    folders = await smolLmFolders(FORMS);
  }, PATIENCE);

  test.each(FORMS)('%s', { timeout: PATIENCE }, async (form) => {
    const folder = folders[FORMS.indexOf(form)];
    const tokenizer = await AutoTokenizer.from_pretrained(folder);
    const request = { ...tokenizer('The capital of France is'), max_new_tokens: 3 };
    await expectSameText(await bothOf(AutoModelForCausalLM, folder, form), request, tokenizer, /is Paris\./);
  });
});

test("Whisper's decoder gives the stock loop's greedy tokens", { timeout: PATIENCE }, async () => {
  const folder = await whisperFolder();
  const featuresOf = await AutoFeatureExtractor.from_pretrained(folder);
  const { input_features: inputs } = await featuresOf(await spoken('ðə sˈʌn ɪz ʃˈaɪnɪŋ.', 16_000));
  const [stock, own] = await bothOf(WhisperForConditionalGeneration, folder, 'fp32');
  // The encoder would take minutes on the reference device.
  const encoder = own.sessions.model;
  own.sessions.model = stock.sessions.model;
  try {
    const request = { inputs, language: 'en', max_new_tokens: 10 };
    await expectSameText([stock, own], request, await AutoTokenizer.from_pretrained(folder), /^ The sun is shining\.$/);
  } finally {
    own.sessions.model = encoder;
  }
});
