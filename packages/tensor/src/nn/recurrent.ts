import { checkOptions, invalid, show, withinLimit } from '@sinter/core';
import { checkFlags } from '../arguments.js';
import { checkBounds } from '../bounds.js';
import * as ops from '../ops/index.js';
import { dropout } from '../random/dropout.js';
import { innerScope } from '../scope.js';
import { handleOf, type Tensor } from '../tensor.js';
import type { Variable } from '../variable.js';
import { dtypeIn, scaledByFanIn } from './initial.js';
import type { LinearOptions } from './linear.js';
import { MEMBERS } from './members.js';
import { Module } from './module.js';

/** The options of `LSTM` and `GRU`. */
export interface RecurrentLayerOptions extends LinearOptions, Pick<ops.GruOptions, 'batchFirst' | 'bidirectional'> {
  /** How many layers are stacked, 1 by default. */
  readonly layers?: number;
  /** The rate of dropout between layers in training, 0 by default. */
  readonly dropout?: number;
}

type Weights = { readonly [Name in keyof ops.RecurrentWeights]: Variable };

const PYTORCH_NAMES = { weightIh: 'weight_ih', weightHh: 'weight_hh', biasIh: 'bias_ih', biasHh: 'bias_hh' };

interface Cell<State extends string> {
  readonly name: string;
  readonly gates: number;
  readonly states: readonly State[];
  readonly run: (x: Tensor, weights: readonly Weights[], options: ops.LstmOptions) => Record<State | 'output', Tensor>;
}

type Start<State extends string> = Pick<ops.GruOptions, 'lengths'> & { readonly [Name in State]?: Tensor };

abstract class Recurrent<State extends string> extends Module {
  /** Each layer's, or its forward and then its reverse set. In `state` they have names such as `weight_ih_l0`. */
  readonly weights: readonly Weights[];
  readonly #cell: Cell<State>;
  readonly #dropout: number;
  readonly #directions: number;
  readonly #options: ops.GruOptions;

  /** @internal */
  constructor(cell: Cell<State>, inputs: number, units: number, options: RecurrentLayerOptions) {
    super();
    checkOptions(cell.name, options, ['layers', 'bias', 'batchFirst', 'bidirectional', 'dropout', 'dtype']);
    const { layers = 1, bias = true, batchFirst, bidirectional, dropout: rate = 0 } = options;
    checkBounds(cell.name, 'a whole number, one or more', { inputs, units, layers });
    checkBounds(cell.name, 'from 0 to 1', { dropout: rate });
    checkFlags(cell.name, { bias, batchFirst, bidirectional });
    const directions = bidirectional ? 2 : 1;
    const dtype = dtypeIn(cell.name, options);
    const rows = (...shape: number[]): Variable => scaledByFanIn([cell.gates * units, ...shape], units, dtype);
    this.weights = Array.from({ length: withinLimit(cell.name, layers, 'steps') * directions }, (_, i) => ({
      weightIh: rows(i < directions ? inputs : directions * units),
      weightHh: rows(units),
      ...(bias && { biasIh: rows(), biasHh: rows() }),
    }));
    this.#cell = cell;
    this.#dropout = rate;
    this.#directions = directions;
    this.#options = { batchFirst, bidirectional };
  }

  /**
   * The last layer's output at each step, and the last states, each [layers · directions, batch, units]. `start` may
   * give the first states, and each sequence's length.
   */
  forward(x: Tensor, start: Start<State> = {}): Record<State | 'output', Tensor> {
    const { name, states, run } = this.#cell;
    checkOptions(name, start, ['lengths', ...states]);
    if (this.#dropout === 0 || !this.training) return run(x, this.weights, { ...this.#options, ...start });
    return innerScope(() => this.#layerByLayer(x, start));
  }

  /** @internal */
  override [MEMBERS](): Iterable<readonly [unknown, unknown]> {
    const named = this.weights.flatMap((set, i) => {
      const suffix = `_l${Math.floor(i / this.#directions)}${i % this.#directions === 1 ? '_reverse' : ''}`;
      return Object.entries(set).map(([key, item]) => [PYTORCH_NAMES[key as keyof Weights] + suffix, item] as const);
    });
    return [...named, ...Object.entries(this).filter(([key]) => key !== 'weights')];
  }

  #layerByLayer(x: Tensor, start: Start<State>): Record<State | 'output', Tensor> {
    const { name, states, run } = this.#cell;
    const given = states.flatMap((state) =>
      start[state] === undefined ? [] : [[state, start[state] as Tensor] as const],
    );
    for (const [state, all] of given) {
      if (handleOf(name, all).value.shape[0] === this.weights.length) continue;
      invalid(name, `${state} must be [${this.weights.length}, batch, units], not ${show(all.shape)}`);
    }
    const results: Record<State | 'output', Tensor>[] = [];
    for (let first = 0; first < this.weights.length; first += this.#directions) {
      const end = first + this.#directions;
      const input = first === 0 ? x : dropout(results[results.length - 1].output, this.#dropout);
      const own = Object.fromEntries(given.map(([state, all]) => [state, ops.slice(all, 0, first, end)]));
      results.push(run(input, this.weights.slice(first, end), { ...this.#options, lengths: start.lengths, ...own }));
    }
    const lasts = states.map((state) => [state, ops.concat(results.map((result) => result[state]))]);
    return { ...results[results.length - 1], ...Object.fromEntries(lasts) };
  }
}

/** `lstm` with its weights. It takes [time, batch, inputs] unless `batchFirst` is set. */
export class LSTM extends Recurrent<'hidden' | 'cell'> {
  constructor(inputs: number, units: number, options: RecurrentLayerOptions = {}) {
    super({ name: 'LSTM', gates: 4, states: ['hidden', 'cell'], run: ops.lstm }, inputs, units, options);
  }
}

/** `gru` with its weights. It takes [time, batch, inputs] unless `batchFirst` is set. */
export class GRU extends Recurrent<'hidden'> {
  constructor(inputs: number, units: number, options: RecurrentLayerOptions = {}) {
    super({ name: 'GRU', gates: 3, states: ['hidden'], run: ops.gru }, inputs, units, options);
  }
}
