import { checkOptions, invalid, SinterError, show } from '@sinter/core';
import {
  checkWhole,
  type Elements,
  type Frontend,
  findRuntime,
  isResident,
  LONGEST_DELAY_MS,
  type Nest,
  unnest,
} from '@sinter/runtime';
import { BatchQueue } from './batch-queue.js';
import { type Cutter, cutterOf, joinRows, shapeOf } from './rows.js';

/** How a batcher merges requests. */
export interface BatcherOptions {
  /** The most rows in a batch. The default is the largest of `batchSizes`, or 64. */
  readonly maxBatch?: number;
  /** The longest that a request waits for others while the model is idle. The default is 1. */
  readonly maxWaitMs?: number;
  /** The most requests that may wait. One more is rejected with the code `QUEUE_FULL`. The default is 1,024. */
  readonly maxQueue?: number;
  /** Batches are padded up to one of these sizes, each of which is compiled once. The default is the powers of two. */
  readonly batchSizes?: readonly number[];
}

/** A function whose concurrent calls run as one. It borrows its arguments, and the caller owns its results. */
export interface Batcher<Args extends unknown[], Result> extends AsyncDisposable {
  (...args: Args): Promise<Result>;
  /** Compiles and tunes every batch size for requests like this one, so that no later request waits for that. */
  warmup(...args: Args): Promise<void>;
  /** Refuses further requests, and resolves once the earlier ones are answered. */
  close(): Promise<void>;
}

/** The arguments of one call. Those that are resident are held. */
interface Request {
  readonly nest: Nest<unknown>;
  readonly parts: readonly Elements[];
  readonly rows: number;
  /** Equal for requests that can share a batch. */
  readonly key: string;
}

interface Pending extends Request {
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

const OP = 'batcher';

/** A batch is padded to its size on the host. */
const MAX_ROWS = 2 ** 20;

function batchSizesOf({ maxBatch, batchSizes }: BatcherOptions): number[] {
  if (batchSizes !== undefined && (!Array.isArray(batchSizes) || batchSizes.length === 0)) {
    invalid(OP, 'batchSizes must be an array of one size or more');
  }
  const given = batchSizes?.map((size) => checkWhole(OP, 'each of batchSizes', size, 1));
  const largest = checkWhole(
    OP,
    'maxBatch',
    maxBatch ?? (given ? Math.max(...given) : 64),
    given ? Math.max(...given) : 1,
  );
  if (largest > MAX_ROWS) invalid(OP, `a batch has at most ${MAX_ROWS} rows, not ${largest}`);
  const powers = Array.from({ length: Math.ceil(Math.log2(largest)) }, (_, power) => 2 ** power);
  return [...new Set([...(given ?? powers), largest])].sort((a, b) => a - b);
}

function release(parts: readonly Elements[]): void {
  for (const part of parts) if (isResident(part)) part.runtime.release(part.value);
}

function kindOf(part: Elements): string {
  const { dtype, shape } = isResident(part) ? part.value : part;
  return `${isResident(part) ? part.runtime.name : part.data.constructor.name} ${dtype}${show(shape.slice(1))}`;
}

/** Runs a function on the rows of several requests at once. */
class Merger<Tensor> {
  constructor(
    private readonly frontend: Frontend<Tensor>,
    private readonly fn: (...args: never) => unknown,
    readonly sizes: readonly number[],
  ) {}

  get maxBatch(): number {
    return this.sizes[this.sizes.length - 1];
  }

  /** Checks the arguments of a call, and takes holds on them. */
  admit(args: readonly unknown[]): Request {
    const nest = unnest(OP, 'tensors', args, this.frontend.isTensor);
    const parts = nest.leaves.map((tensor) => this.frontend.open(OP, tensor));
    const shapes = parts.map(shapeOf);
    const rows = shapes[0]?.[0];
    if (!rows || shapes.some(([length]) => length !== rows)) {
      const found = shapes.length > 0 ? shapes.map(show).join(', ') : 'no tensor';
      invalid(
        OP,
        `a request's tensors must have the same number of rows, 1 or more, on their first axis; it has ${found}`,
      );
    }
    if (rows > this.maxBatch) invalid(OP, `a request has ${rows} rows, but maxBatch is ${this.maxBatch}`);
    const held: Elements[] = [];
    try {
      for (const part of parts.filter(isResident)) {
        held.push({ runtime: part.runtime, value: part.runtime.hold(part.value) });
        // Left lazy, the requests' own work would make a different program for each number of them.
        part.runtime.resolve([part.value]);
      }
    } catch (error) {
      release(held);
      throw error;
    }
    return { nest, parts, rows, key: `${nest.outline} ${parts.map(kindOf)}` };
  }

  /** Settles every request. A batch that fails is halved, until only those that fail by themselves are left. */
  async answer(requests: readonly Pending[]): Promise<void> {
    const rows = requests.reduce((total, request) => total + request.rows, 0);
    try {
      await this.run(requests, this.sizes.find((size) => size >= rows) as number, (results, cutters) => {
        let start = 0;
        for (const request of requests) {
          this.deliver(request, results, cutters, start);
          start += request.rows;
        }
      });
    } catch (error) {
      if (requests.length === 1) return requests[0].reject(error);
      await this.answer(requests.slice(0, requests.length >> 1));
      await this.answer(requests.slice(requests.length >> 1));
    }
  }

  /** Calls the function on a batch of `size` rows, and lends its results to `use`. */
  async run(
    requests: readonly Request[],
    size: number,
    use?: (results: Nest<Tensor>, cutters: readonly Cutter[]) => void,
  ): Promise<void> {
    const { frontend } = this;
    const [{ nest, parts }] = requests;
    const owned: Tensor[] = [];
    const held: Elements[] = [];
    try {
      for (const i of parts.keys())
        owned.push(
          frontend.make(
            joinRows(
              requests.map((request) => request.parts[i]),
              size,
            ),
          ),
        );
      const args = nest.rebuild(owned) as never;
      const results = unnest(
        OP,
        'results of tensors',
        await frontend.scoped(() => this.fn(...args)),
        frontend.isTensor,
      );
      owned.push(...results.leaves);
      for (const tensor of results.leaves) {
        const result = frontend.open(OP, tensor);
        if (shapeOf(result)[0] !== size) {
          invalid(
            OP,
            `each result must have a row for each of the batch's ${size}, but one is ${show(shapeOf(result))}`,
          );
        }
        held.push(isResident(result) ? { runtime: result.runtime, value: result.runtime.hold(result.value) } : result);
      }
      const cutters = await Promise.all(held.map(cutterOf));
      use?.(results, cutters);
    } finally {
      release(held);
      for (const tensor of owned) frontend.dispose(tensor);
    }
  }

  private deliver(request: Pending, results: Nest<Tensor>, cutters: readonly Cutter[], start: number): void {
    const tensors: Tensor[] = [];
    try {
      for (const cut of cutters) tensors.push(this.frontend.make(cut(start, request.rows)));
      request.resolve(results.rebuild(tensors));
    } catch (error) {
      for (const tensor of tensors) this.frontend.dispose(tensor);
      request.reject(error);
    }
  }
}

/** What each frontend's `batcher` is. `fn` treats each row of its tensors apart from the others. */
export function batcherOf<Tensor, Args extends unknown[], Result>(
  frontend: Frontend<Tensor>,
  fn: (...args: Args) => Result,
  options: BatcherOptions = {},
): Batcher<Args, Awaited<Result>> {
  if (typeof fn !== 'function') invalid(OP, 'it takes a function of tensors');
  checkOptions(OP, options, ['maxBatch', 'maxWaitMs', 'maxQueue', 'batchSizes']);
  const maxQueue = checkWhole(OP, 'maxQueue', options.maxQueue ?? 1024, 1);
  const maxWaitMs = checkWhole(OP, 'maxWaitMs', options.maxWaitMs ?? 1, 0, LONGEST_DELAY_MS);
  const merger = new Merger(frontend, fn, batchSizesOf(options));
  const queue = new BatchQueue<Pending>(merger.maxBatch, maxWaitMs, async (requests) => {
    await merger.answer(requests);
    for (const { parts } of requests) release(parts);
  });
  let closed = false;

  function admit(args: Args): Request {
    if (closed) throw new SinterError('DISPOSED', `${OP}: it was called after it was closed`);
    return merger.admit(args);
  }

  const call = (...args: Args): Promise<Awaited<Result>> =>
    new Promise((resolve, reject) => {
      if (!closed && queue.length >= maxQueue) {
        const cure = 'Try again later, or raise maxQueue';
        throw new SinterError('QUEUE_FULL', `${OP}: ${maxQueue} requests are waiting already. ${cure}`);
      }
      const request = admit(args);
      queue.add(request.key, { ...request, resolve: resolve as Pending['resolve'], reject }, request.rows);
    });

  async function warmup(...args: Args): Promise<void> {
    const request = admit(args);
    const runtime = request.parts.find(isResident)?.runtime ?? findRuntime();
    const firstRows: Elements[] = [];
    try {
      for (const part of request.parts) firstRows.push((await cutterOf(part))(0, 1));
      for (const size of merger.sizes) {
        const run = (): Promise<void> => merger.run([{ ...request, parts: firstRows }], size);
        await (runtime ? runtime.warmup(run) : run());
      }
    } finally {
      release([...request.parts, ...firstRows]);
    }
  }

  function close(): Promise<void> {
    closed = true;
    return queue.drain();
  }

  return Object.assign(call, { warmup, close, [Symbol.asyncDispose]: close });
}
