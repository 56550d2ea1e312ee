/** One batch computes while the host prepares the next. */
const MAX_RUNNING = 2;

interface Waiting<Item> {
  readonly item: Item;
  readonly rows: number;
  readonly since: number;
}

/** The items that may share a batch, oldest first. */
interface Queue<Item> {
  readonly key: string;
  readonly waiting: Waiting<Item>[];
  rows: number;
}

/**
 * Decides when items become a batch. A full batch starts as soon as there is room. Any other starts once its oldest item
 * has waited `maxWaitMs`, and only if that does not take the place of a better one: while another batch runs, it grows.
 */
export class BatchQueue<Item> {
  /** Items that are not yet in a batch. */
  length = 0;
  private readonly queues = new Map<string, Queue<Item>>();
  private running = 0;
  private cancelTimer: (() => void) | undefined;
  private drained: Promise<void> | undefined;
  private onDrained: (() => void) | undefined;

  /** `run` never rejects. */
  constructor(
    private readonly maxBatch: number,
    private readonly maxWaitMs: number,
    private readonly run: (items: Item[]) => Promise<void>,
  ) {}

  /** Starts nothing before it returns, for the caller may be in a scope or a trace. */
  add(key: string, item: Item, rows: number): void {
    const queue = this.queues.get(key) ?? { key, waiting: [], rows: 0 };
    this.queues.set(key, queue);
    queue.waiting.push({ item, rows, since: performance.now() });
    queue.rows += rows;
    this.length++;
    if (queue.rows >= this.maxBatch && queue.rows - rows < this.maxBatch) queueMicrotask(this.dispatch);
    else if (!this.cancelTimer && this.running === 0) this.wakeIn(this.maxWaitMs);
  }

  /** Runs what is left without waiting for more, and resolves when all batches have ended. */
  drain(): Promise<void> {
    this.drained ??= new Promise((resolve) => {
      this.onDrained = resolve;
      queueMicrotask(this.dispatch);
    });
    return this.drained;
  }

  private readonly dispatch = (): void => {
    this.cancelTimer?.();
    this.cancelTimer = undefined;
    while (this.running < MAX_RUNNING && this.queues.size > 0) {
      const queues = [...this.queues.values()].sort((a, b) => a.waiting[0].since - b.waiting[0].since);
      const full = queues.find(({ rows }) => rows >= this.maxBatch);
      if (!full && this.running > 0) return;
      const wait = this.drained ? 0 : queues[0].waiting[0].since + this.maxWaitMs - performance.now();
      // An overdue queue goes before a full one, or a stream of full batches would starve it.
      const next = wait <= 0 ? queues[0] : full;
      if (!next) {
        this.wakeIn(wait);
        return;
      }
      this.start(next);
    }
    if (this.running === 0) this.onDrained?.();
  };

  private start(queue: Queue<Item>): void {
    let count = 0;
    let rows = 0;
    while (count < queue.waiting.length && rows + queue.waiting[count].rows <= this.maxBatch) {
      rows += queue.waiting[count++].rows;
    }
    const items = queue.waiting.splice(0, count).map(({ item }) => item);
    queue.rows -= rows;
    this.length -= count;
    if (queue.waiting.length === 0) this.queues.delete(queue.key);
    this.running++;
    void this.run(items).then(() => {
      this.running--;
      // The callers who have just been answered get their turn to ask again first.
      this.wakeIn(0);
    });
  }

  private wakeIn(milliseconds: number): void {
    this.cancelTimer?.();
    if (milliseconds > 0) {
      const timer = setTimeout(this.dispatch, Math.ceil(milliseconds));
      this.cancelTimer = () => clearTimeout(timer);
    } else {
      const immediate = setImmediate(this.dispatch);
      this.cancelTimer = () => clearImmediate(immediate);
    }
  }
}
