// Llama's architecture, which SmolLM2 has. The names are Hugging Face's, so that its safetensors load as they are.

import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as sn from '@sinter/tensor';

/** What `config.json` says. */
export interface LlamaConfig {
  readonly vocab_size: number;
  readonly hidden_size: number;
  readonly intermediate_size: number;
  readonly num_hidden_layers: number;
  readonly num_attention_heads: number;
  readonly num_key_value_heads: number;
  readonly max_position_embeddings: number;
  readonly rms_norm_eps: number;
  readonly rope_theta: number;
  readonly tie_word_embeddings: boolean;
  readonly eos_token_id: number | readonly number[];
  readonly model_type: string;
  readonly rope_scaling?: object | null;
}

/** A `Linear`, or what has taken its place, such as a quantised or an adapted one. */
export interface Projection extends sn.nn.Module {
  forward(x: sn.Tensor): sn.Tensor;
}

const linear = (inputs: number, outputs: number, dtype: sn.DType): Projection =>
  new sn.nn.Linear(inputs, outputs, { bias: false, dtype });

const norm = (config: LlamaConfig, dtype: sn.DType): sn.nn.RMSNorm =>
  new sn.nn.RMSNorm(config.hidden_size, { epsilon: config.rms_norm_eps, dtype });

type Attend = (query: sn.Tensor, key: sn.Tensor, value: sn.Tensor) => sn.Tensor;

export class Block extends sn.nn.Module {
  input_layernorm: sn.nn.RMSNorm;
  self_attn: Record<'q_proj' | 'k_proj' | 'v_proj' | 'o_proj', Projection>;
  post_attention_layernorm: sn.nn.RMSNorm;
  mlp: Record<'gate_proj' | 'up_proj' | 'down_proj', Projection>;
  readonly #headDim: number;

  constructor(config: LlamaConfig, dtype: sn.DType) {
    super();
    const { hidden_size: width, intermediate_size: hidden } = config;
    this.#headDim = width / config.num_attention_heads;
    const shared = this.#headDim * config.num_key_value_heads;
    this.input_layernorm = norm(config, dtype);
    this.self_attn = {
      q_proj: linear(width, width, dtype),
      k_proj: linear(width, shared, dtype),
      v_proj: linear(width, shared, dtype),
      o_proj: linear(width, width, dtype),
    };
    this.post_attention_layernorm = norm(config, dtype);
    this.mlp = {
      gate_proj: linear(width, hidden, dtype),
      up_proj: linear(width, hidden, dtype),
      down_proj: linear(hidden, width, dtype),
    };
  }

  forward(x: sn.Tensor, attend: Attend): sn.Tensor {
    const [{ q_proj, k_proj, v_proj, o_proj }, { gate_proj, up_proj, down_proj }] = [this.self_attn, this.mlp];
    const [batch, length] = x.shape;
    const normed = this.input_layernorm.forward(x);
    const [query, key, value] = [q_proj, k_proj, v_proj].map((projection) =>
      projection.forward(normed).reshape([batch, length, -1, this.#headDim]).transpose([0, 2, 1, 3]),
    );
    const y = x.add(o_proj.forward(attend(query, key, value).transpose([0, 2, 1, 3]).reshape(x.shape)));
    const z = this.post_attention_layernorm.forward(y);
    return y.add(down_proj.forward(gate_proj.forward(z).silu().mul(up_proj.forward(z))));
  }
}

export class Llama extends sn.nn.Module {
  model: { embed_tokens: sn.nn.Embedding; layers: Block[]; norm: sn.nn.RMSNorm };
  lm_head: Projection;

  constructor(
    readonly config: LlamaConfig,
    dtype: sn.DType = 'float32',
  ) {
    super();
    this.model = {
      embed_tokens: new sn.nn.Embedding(config.vocab_size, config.hidden_size, { dtype }),
      layers: Array.from({ length: config.num_hidden_layers }, () => new Block(config, dtype)),
      norm: norm(config, dtype),
    };
    const head = new sn.nn.Linear(config.hidden_size, config.vocab_size, { bias: false, dtype });
    if (config.tie_word_embeddings) {
      head.weight.dispose();
      head.weight = this.model.embed_tokens.weight;
    }
    this.lm_head = head;
  }

  /**
   * From tokens [batch, length] to the states from which `lm_head` gives the logits of the token after each. With a cache,
   * the tokens follow those that it holds, and are added to it.
   */
  states(tokens: sn.Tensor, cache?: sn.KVCache): sn.Tensor {
    const positions = cache?.positions(tokens.shape[1]) ?? sn.arange(tokens.shape[1]);
    const rotated = (x: sn.Tensor): sn.Tensor => sn.rotary(x, positions, { base: this.config.rope_theta });
    let x = this.model.embed_tokens.forward(tokens);
    for (const [i, layer] of this.model.layers.entries()) {
      x = layer.forward(x, (query, key, value) =>
        cache
          ? cache.attend(i, rotated(query), rotated(key), value)
          : sn.attention(rotated(query), rotated(key), value, { causal: true }),
      );
    }
    return this.model.norm.forward(x);
  }

  /** From tokens [batch, length] to logits [batch, length, vocabulary]. */
  forward(tokens: sn.Tensor): sn.Tensor {
    return this.lm_head.forward(this.states(tokens));
  }
}

export const readJson = async <Contents>(folder: string, file: string): Promise<Contents> =>
  JSON.parse(await readFile(join(folder, file), 'utf8'));

/** The model whose `config.json` and `model.safetensors` are in a folder. */
export async function loadLlama(folder: string, dtype: sn.DType = 'float32'): Promise<Llama> {
  const config = await readJson<LlamaConfig>(folder, 'config.json');
  if (config.model_type !== 'llama' || config.rope_scaling)
    throw new Error(`The model in ${folder} is not a Llama with unscaled rotary embeddings.`);
  const tensors = await sn.loadSafetensors(join(folder, 'model.safetensors'));
  // Nothing is awaited between these two lines, so the random first weights are never computed.
  const model = new Llama(config, dtype);
  model.loadState(tensors);
  sn.dispose(tensors);
  return model;
}
