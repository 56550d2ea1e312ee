import { settings } from '@sinter/runtime';
import { engine, type Tensor, tidy } from '@tensorflow/tfjs-core';
import { activeBackend } from '../registration.js';
import { type CallOptions, type Layer, whenRegistered } from './classes.js';

/** Runs a built-in layer in place of tfjs's code for it, on the same weights and with the same results. */
export interface Helper<Kind extends Layer = Layer> {
  readonly name: string;
  /** The registered classes whose `call` it stands in for. */
  readonly classes: readonly string[];
  /** Whether tfjs can differentiate its gradient in turn. */
  readonly anyOrder?: boolean;
  /** Why it cannot take this call, if it cannot. That includes bad input, which then gets tfjs's own error. */
  declines(layer: Kind, x: Tensor, options: CallOptions): string | undefined;
  run(layer: Kind, x: Tensor, options: CallOptions): Tensor | Tensor[];
}

export interface Verdict {
  readonly helper: string;
  readonly declined: string | undefined;
}

let verdicts: Verdict[] | undefined;

/** Calls `work`, and says what each helper that was asked made of its layer. */
export function collectVerdicts(work: () => void): Verdict[] {
  const outer = verdicts;
  const collected: Verdict[] = [];
  verdicts = collected;
  try {
    work();
    return collected;
  } finally {
    verdicts = outer;
  }
}

/** Why no helper can take the input `x` now, if that is so. */
export function whyNoHelper(x: Tensor, anyOrder = false): string | undefined {
  if (!settings().helpers) return "the setting 'helpers' is off";
  if (x.dtype !== 'float32') return `the input is ${x.dtype}`;
  if (x.size === 0) return 'the input is empty';
  return !anyOrder && engine().state.gradientDepth > 1 ? 'a gradient of its gradient may be taken' : undefined;
}

function reasonAgainst(helper: Helper, layer: Layer, inputs: Tensor[], options: CallOptions): string | undefined {
  if (inputs.length !== 1) return `the layer was given ${inputs.length} inputs`;
  return whyNoHelper(inputs[0], helper.anyOrder) ?? helper.declines(layer, inputs[0], options);
}

/** Replaces `call` on each of the helper's classes, which reaches layers that exist already and loaded ones too. */
export function installHelper(helper: Helper): void {
  for (const className of helper.classes) {
    whenRegistered<Layer>(className, (prototype) => {
      const stock = prototype.call;
      prototype.call = function (this: Layer, inputs, options) {
        if (!activeBackend()) return stock.call(this, inputs, options);
        const list = Array.isArray(inputs) ? inputs : [inputs];
        const declined = reasonAgainst(helper, this, list, options ?? {});
        verdicts?.push({ helper: helper.name, declined });
        if (declined !== undefined) return stock.call(this, inputs, options);
        return tidy(() => helper.run(this, list[0], options ?? {}));
      };
    });
  }
}
