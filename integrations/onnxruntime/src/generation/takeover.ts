// The stock `generate` reads the options, runs the encoder and makes the decoder's first feeds. It is stopped there, when
// all is known that decides whether the device can take over, and goes on unharmed if not.

import type { InferenceSession, SessionHandler } from 'onnxruntime-node';
import type { GenerateOptions, GenerationConfig, LogitsProcessor, Model, Sequences } from './library.js';

/** The stock loop's state at its first step. */
export interface Start {
  readonly config: GenerationConfig;
  readonly sequences: Sequences;
  readonly processors: Iterable<LogitsProcessor>;
  readonly stops: (sequences: Sequences) => boolean[];
  readonly feeds: SessionHandler.FeedsType;
}

export const decoderNameOf = ({ config, sessions }: Model): string =>
  config.is_encoder_decoder || sessions.decoder_model_merged ? 'decoder_model_merged' : 'model';

/** An object that is `base` but for `changes`. */
function overriding<Base extends object>(base: Base, changes: Partial<Base>): Base {
  return Object.create(base, Object.getOwnPropertyDescriptors(changes));
}

/** The stock loop reads only this of an encoder, though it fetches all. */
const ENCODED = 'last_hidden_state';

/** Calls `generate` for the model. If `takeOver` gives a promise, that is the result, and the stock loop never resumes. */
export function intercepted(
  model: Model,
  generate: Model['generate'],
  options: GenerateOptions,
  takeOver: (start: Start) => Promise<unknown> | undefined,
): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const seen: { -readonly [Key in keyof Start]?: Start[Key] } = {};
    const sessions = { ...model.sessions };
    const [name, encoder] = [decoderNameOf(model), sessions.model];
    const decoder = sessions[name] as InferenceSession;
    if (name !== 'model' && encoder?.outputNames.includes(ENCODED))
      sessions.model = overriding(encoder, { run: (feeds) => encoder.run(feeds, [ENCODED]) });
    sessions[name] = overriding(decoder, {
      run(feeds) {
        sessions[name] = decoder;
        const result = takeOver({ ...seen, feeds } as Start);
        if (!result) return decoder.run(feeds);
        resolve(result);
        return new Promise(() => {});
      },
    });
    const watched: Model = overriding(model, {
      sessions,
      _get_logits_processor(...given) {
        seen.processors = model._get_logits_processor(...given);
        return seen.processors;
      },
      _get_stopping_criteria(...given) {
        seen.stops = model._get_stopping_criteria(...given);
        return seen.stops;
      },
      prepare_inputs_for_generation(sequences, inputs, config) {
        Object.assign(seen, { sequences, config });
        return model.prepare_inputs_for_generation(sequences, inputs, config);
      },
    });
    generate.call(watched, options).then(resolve, reject);
  });
}
