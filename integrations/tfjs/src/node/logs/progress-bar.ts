import { printable } from '@sinter/core';
import {
  Callback,
  CallbackList,
  CustomCallback,
  nextFrame,
  registerCallbackConstructor,
  type Scalar,
} from '@tensorflow/tfjs';

type PendingLogs = Record<string, number | Scalar>;

const REFRESH_MILLISECONDS = 125;
const BAR_WIDTH = 30;
const CLEAR_LINE = '\r\x1b[K';

/** Replaces the tensors in `logs` by their values, for the callbacks that follow too. */
async function readInPlace(logs: PendingLogs): Promise<void> {
  const reads = Object.entries(logs).map(async ([name, value]) => {
    if (typeof value === 'number') return;
    [logs[name]] = await value.data();
    value.dispose();
  });
  await Promise.all(reads);
}

/** Three significant digits below 1, and two decimals above. */
function brief(value: number): string {
  const size = Math.abs(value);
  if (size === 0 || size > 1) return value.toFixed(2);
  return size < 0.01 ? value.toExponential(2) : value.toPrecision(3);
}

function metricsText(logs: PendingLogs): string {
  const names = Object.keys(logs).filter((name) => name !== 'batch' && name !== 'size');
  return names
    .sort()
    .map((name) => `${printable(name)}=${brief(Number(logs[name]))}`)
    .join(' ');
}

/**
 * What `fit` prints unless `verbose` is 0: two lines an epoch, in tfjs-node's form, and a bar on a terminal. Reading a
 * loss waits for the GPU, so a step's is read only when the bar is redrawn.
 */
export class ProgressBar extends Callback {
  /** Set when another callback counts on finding numbers in a step's logs, as it does under tfjs-node. */
  readsEveryStep = false;
  private epochStart = 0;
  private lastRefresh = 0;
  private stepsDone = 0;

  // The base class refuses models of another copy of tfjs-layers, and the bar has no use for the model.
  override setModel(): void {}

  override async onEpochBegin(epoch: number): Promise<void> {
    console.log(`Epoch ${epoch + 1} / ${this.params.epochs}`);
    this.epochStart = performance.now();
    this.lastRefresh = Number.NEGATIVE_INFINITY;
    this.stepsDone = 0;
  }

  override async onBatchEnd(_batch: number, logs: PendingLogs = {}): Promise<void> {
    this.stepsDone++;
    if (this.readsEveryStep) await readInPlace(logs);
    if (performance.now() - this.lastRefresh < REFRESH_MILLISECONDS) return;
    if (process.stderr.isTTY) {
      await readInPlace(logs);
      const line = `${this.progressText()} ${metricsText(logs)}`;
      process.stderr.write(CLEAR_LINE + line.slice(0, (process.stderr.columns || 80) - 1));
    }
    // Without this, `fit` would hold up timers, sockets and signal handlers until it ends.
    await nextFrame();
    this.lastRefresh = performance.now();
  }

  override async onEpochEnd(_epoch: number, logs: PendingLogs = {}): Promise<void> {
    await readInPlace(logs);
    const elapsed = performance.now() - this.epochStart;
    // tfjs-node's "step" is a sample under `fit` and a batch under `fitDataset`.
    const each = (1000 * elapsed) / (Number(this.params.samples) || this.stepsDone || 1);
    if (process.stderr.isTTY) process.stderr.write(CLEAR_LINE);
    console.log(`${elapsed.toFixed(0)}ms ${each.toFixed(0)}us/step - ${metricsText(logs)}`);
  }

  private progressText(): string {
    const { samples, batchSize, steps } = this.params;
    const total = samples == null ? Number(steps) : Math.ceil(Number(samples) / Number(batchSize));
    if (!total) return `step ${this.stepsDone}`;
    const share = Math.min(this.stepsDone / total, 1);
    const secondsLeft = ((performance.now() - this.epochStart) * (1 / share - 1)) / 1000;
    const bar = '>'.padStart(Math.ceil(share * BAR_WIDTH), '=').padEnd(BAR_WIDTH, '-');
    return `eta=${secondsLeft.toFixed(1)} ${bar}`;
  }
}

type AnyCallback = CallbackList['callbacks'][number];

/** CustomCallback reads the logs for itself. A subclass of Callback gets them as the callbacks before it left them. */
const expectsNumbers = (callback: AnyCallback): boolean =>
  callback.onBatchEnd !== Callback.prototype.onBatchEnd && callback.onBatchEnd !== CustomCallback.prototype.onBatchEnd;

/** Shows the bar in every `fit`, in place of tfjs-node's where that is registered too. */
export function registerProgressBar(): void {
  registerCallbackConstructor(1, ProgressBar);
  // tfjs cannot unregister a callback, and this is the first place where a run's callbacks can be seen together.
  const { setParams } = CallbackList.prototype;
  CallbackList.prototype.setParams = function (this: CallbackList, params) {
    const bar = this.callbacks.find((callback) => callback instanceof ProgressBar);
    if (bar) {
      const isOfTfjsNode = (callback: AnyCallback) =>
        callback.constructor.name === 'ProgbarLogger' && 'RENDER_THROTTLE_MS' in callback;
      this.callbacks = this.callbacks.filter((callback) => !isOfTfjsNode(callback));
      bar.readsEveryStep = this.callbacks.slice(this.callbacks.indexOf(bar) + 1).some(expectsNumbers);
    }
    setParams.call(this, params);
  };
}
