import { join } from 'node:path';
import { invalid } from '@sinter/core';
import { CustomCallback, type LayersModel, type Logs } from '@tensorflow/tfjs';
import { type SummaryFileWriter, summaryFileWriter } from './summary-writer.js';

/** The options of `node.tensorBoard`. */
export interface TensorBoardCallbackArgs {
  /** `batch` also logs every step, which makes each step wait for the GPU. The default is `epoch`. */
  updateFreq?: 'batch' | 'epoch';
  /** Logs the weights' histograms every so many epochs. The default, 0, is never. */
  histogramFreq?: number;
}

const COUNTERS = new Set(['batch', 'size', 'num_steps']);

/** A `fit` callback that writes the runs `train` and `val`. Made by `tensorBoard`. */
export class TensorBoardCallback extends CustomCallback {
  private model: LayersModel | undefined;
  private batchesSeen = 0;
  private readonly writers = new Set<SummaryFileWriter>();

  constructor(
    readonly logdir: string,
    updateFreq: 'batch' | 'epoch',
    histogramFreq: number,
  ) {
    super({
      // tfjs reads the step's loss for any callback that has this function.
      onBatchEnd: updateFreq === 'batch' ? (_, logs) => this.logMetrics('batch_', ++this.batchesSeen, logs) : undefined,
      onEpochEnd: (epoch, logs) => {
        this.logMetrics('epoch_', epoch + 1, logs);
        if (histogramFreq > 0 && epoch % histogramFreq === 0) this.logWeights(epoch);
        for (const writer of this.writers) writer.flush();
      },
    });
  }

  override setModel(model: LayersModel): void {
    this.model = model;
  }

  private writerOf(run: 'train' | 'val'): SummaryFileWriter {
    const writer = summaryFileWriter(join(this.logdir, run));
    this.writers.add(writer);
    return writer;
  }

  private logMetrics(prefix: string, step: number, logs: Logs = {}): void {
    for (const [name, value] of Object.entries(logs)) {
      if (COUNTERS.has(name)) continue;
      this.writerOf(name.startsWith('val_') ? 'val' : 'train').scalar(prefix + name.replace(/^val_/, ''), value, step);
    }
  }

  private logWeights(step: number): void {
    for (const weight of this.model?.weights ?? []) this.writerOf('train').histogram(weight.name, weight.read(), step);
  }
}

/** A callback for `fit` and `fitDataset` that logs the loss and metrics for `tensorboard --logdir LOGDIR`. */
export function tensorBoard(logdir = './logs', args?: TensorBoardCallbackArgs): TensorBoardCallback {
  const updateFreq = args?.updateFreq ?? 'epoch';
  const histogramFreq = args?.histogramFreq ?? 0;
  if (typeof logdir !== 'string')
    invalid('tensorBoard', `logdir must be a folder's path, not ${JSON.stringify(logdir)}`);
  if (updateFreq !== 'batch' && updateFreq !== 'epoch') {
    invalid('tensorBoard', `updateFreq must be 'batch' or 'epoch', not '${updateFreq}'`);
  }
  if (!Number.isInteger(histogramFreq) || histogramFreq < 0) {
    invalid('tensorBoard', `histogramFreq must be a whole number of epochs, not ${histogramFreq}`);
  }
  return new TensorBoardCallback(logdir, updateFreq, histogramFreq);
}
