import { env, pipeline } from '@xenova/transformers';

env.localModelPath = '.';
env.allowRemoteModels = false;
const embed = await pipeline('feature-extraction', 'minilm', { quantized: false });
const embeddings = await embed(['The kettle is boiling.', 'Rain again'], { pooling: 'mean', normalize: true });

console.log(JSON.stringify({ embeddings: [...embeddings.data] }));
