import { type Shape, Value } from '@sinter/core';
import type { OrtTensor, OrtValueInfo } from '@sinter/native';
import type { Runtime } from '@sinter/runtime';
import type { Fork, Route } from './routes.js';
import { Selection, Wants } from './selection.js';

/** An input of a run: a held value, or a tensor on the host. */
export type Feed = Value | OrtTensor<ArrayBufferView>;

/** Each has programs of its own. Beyond this many, a new choice of outputs gets all of them computed. */
const MAX_SELECTIONS = 16;

/** Whether a feed has the rank and the fixed sizes that the model declares. An open axis is given as −1. */
function fits(shape: Shape, declared: Shape | undefined): boolean {
  if (!declared) return true;
  for (let axis = 0; axis < declared.length; axis++)
    if (declared[axis] >= 0 && declared[axis] !== shape[axis]) return false;
  return declared.length === shape.length;
}

/**
 * Chooses how to run a model without ONNX Runtime, whose only part would be to check the feeds' shapes, take a branch and
 * call back. That saves two hand-overs between threads. Feeds that do not fit are left to it, for its error.
 */
export class Shortcut {
  private readonly selections = new Map<Route, Map<string, Selection>>();
  private readonly declared: readonly (Shape | undefined)[];

  constructor(
    private readonly runtime: Runtime,
    inputs: readonly OrtValueInfo[],
    private readonly ways: Route | Fork,
  ) {
    this.declared = inputs.map(({ shape }) => shape?.map((size) => (typeof size === 'number' ? size : -1)));
  }

  /** `feeds` are in the order of the model's inputs. The selection may give more than is wanted. */
  selectionFor(feeds: readonly Feed[], wants: Wants): Selection | undefined {
    for (let i = 0; i < feeds.length; i++) if (!fits(feeds[i].shape, this.declared[i])) return undefined;
    const way = this.routeFor(feeds);
    if (!way) return undefined;
    const known = this.selections.get(way);
    const isFull = known && known.size >= MAX_SELECTIONS && !known.has(wants.key);
    return this.selectionOf(way, isFull ? new Wants(wants.each.map(() => 'all')) : wants);
  }

  /** The branch that the feeds choose, if the host can tell. */
  routeFor(feeds: readonly Feed[]): Route | undefined {
    let way = this.ways;
    while ('condition' in way) {
      const feed = feeds[way.condition];
      const flags = (feed instanceof Value ? this.runtime.peek(feed) : feed.data) as Uint8Array | undefined;
      if (flags?.length !== 1) return undefined;
      way = way.ways[flags[0] === 0 ? 0 : 1];
    }
    return way;
  }

  selectionOf(route: Route, wants: Wants): Selection {
    const known = this.selections.get(route) ?? new Map<string, Selection>();
    const found = known.get(wants.key);
    if (found) return found;
    const selection = new Selection(route, wants);
    this.selections.set(route, known.set(wants.key, selection));
    return selection;
  }

  /** Starts compiling a model that has no branches. */
  anticipate(wants: Wants): void {
    if (!('condition' in this.ways)) this.selectionOf(this.ways, wants).partition?.anticipate();
  }

  dispose(): void {
    for (const known of this.selections.values()) for (const selection of known.values()) selection.dispose();
    this.selections.clear();
  }
}
