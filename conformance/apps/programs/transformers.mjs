import { AutoModelForCausalLM, pipeline, Tensor } from '@huggingface/transformers';

const embed = await pipeline('feature-extraction', './minilm', { dtype: 'fp32' });
const embeddings = await embed(['The kettle is boiling.', 'Rain again'], { pooling: 'mean', normalize: true });

const model = await AutoModelForCausalLM.from_pretrained('./decoder', { dtype: 'fp32' });
const row = (numbers) => new Tensor('int64', BigInt64Array.from(numbers, BigInt), [1, numbers.length]);
const prompt = { input_ids: row([3, 14, 15, 9]), attention_mask: row([1, 1, 1, 1]) };
const tokens = await model.generate({ ...prompt, max_new_tokens: 12 });

console.log(JSON.stringify({ embeddings: [...embeddings.data], tokens: Array.from(tokens.data, Number) }));
