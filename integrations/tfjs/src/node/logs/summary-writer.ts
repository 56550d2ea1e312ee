import { appendFileSync, mkdirSync } from 'node:fs';
import { hostname } from 'node:os';
import { join, resolve } from 'node:path';
import { threadId } from 'node:worker_threads';
import { invalid, messageOf, printable } from '@sinter/core';
import { type Scalar, Tensor } from '@tensorflow/tfjs';
import { type Bucket, histogramRecord, scalarRecord, versionRecord } from './event-format.js';

/** Equal buckets from the least value to the greatest. NaN and the infinities have no place among them. */
function bucketsOf(values: ArrayLike<number>, count: number): Bucket[] {
  const finite = Float64Array.from(values).filter(Number.isFinite);
  if (finite.length === 0) return [];
  const least = finite.reduce((a, b) => Math.min(a, b));
  const greatest = finite.reduce((a, b) => Math.max(a, b));
  if (least === greatest) return [[least - 0.5, least + 0.5, finite.length]];
  const width = (greatest - least) / count;
  const edge = (index: number) => (index === count ? greatest : least + index * width);
  const buckets = Array.from({ length: count }, (_, index): Bucket => [edge(index), edge(index + 1), 0]);
  for (const value of finite) buckets[Math.min(Math.floor((value - least) / width), count - 1)][2]++;
  return buckets;
}

function checkPoint(op: string, name: string, step: number): void {
  if (typeof name !== 'string') invalid(op, `the name must be a string, not ${String(name)}`);
  if (!Number.isSafeInteger(step)) invalid(op, `the step of '${name}' must be an integer, not ${step}`);
}

const isReal = (given: unknown): given is Tensor =>
  given instanceof Tensor && given.dtype !== 'string' && given.dtype !== 'complex64';

const described = (given: unknown): string =>
  given instanceof Tensor ? `${given.dtype} [${given.shape}]` : typeof given;

/** Writes one TensorBoard run. Made by `summaryFileWriter`. */
export class SummaryFileWriter {
  private readonly file: string;
  private queue: Buffer[] = [];
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly folder: string,
    private readonly maxQueue: number,
    private readonly flushMillis: number,
    suffix: string,
  ) {
    const seconds = Math.floor(Date.now() / 1000);
    this.file = join(folder, `events.out.tfevents.${seconds}.${hostname()}.${process.pid}.${threadId}${suffix}`);
    this.queue.push(versionRecord());
    this.flush();
  }

  /** Adds a point to the curve `name`. */
  scalar(name: string, value: Scalar | number, step: number, description?: string): void {
    checkPoint('scalar', name, step);
    if (typeof value !== 'number' && !(isReal(value) && value.rank === 0)) {
      invalid('scalar', `'${name}' must be a number or a scalar tensor, not ${described(value)}`);
    }
    this.add(scalarRecord(name, step, typeof value === 'number' ? value : value.dataSync()[0], description));
  }

  /** Adds a histogram of the finite values of `data` to the series `name`. */
  histogram(name: string, data: Tensor, step: number, buckets = 30, description?: string): void {
    checkPoint('histogram', name, step);
    if (!isReal(data)) invalid('histogram', `'${name}' must be a tensor of real numbers, not ${described(data)}`);
    if (!Number.isInteger(buckets) || buckets < 1) {
      invalid('histogram', `the number of buckets must be a positive integer, not ${buckets}`);
    }
    this.add(histogramRecord(name, step, bucketsOf(data.dataSync(), buckets), description));
  }

  /** Writes all that is queued. It also happens when the process exits. */
  flush(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    if (this.queue.length === 0) return;
    // People clear their log folder between the runs of one process.
    mkdirSync(this.folder, { recursive: true });
    appendFileSync(this.file, Buffer.concat(this.queue));
    this.queue = [];
  }

  private add(record: Buffer): void {
    this.queue.push(record);
    if (this.queue.length > this.maxQueue) this.flush();
    else this.timer ??= setTimeout(flushOrWarn, this.flushMillis, this).unref();
  }
}

/** For timers and exit handlers, where an error would end the process. */
function flushOrWarn(writer: SummaryFileWriter): void {
  try {
    writer.flush();
  } catch (error) {
    console.warn(`Sinter could not write TensorBoard logs: ${printable(messageOf(error))}`);
  }
}

const writers = new Map<string, SummaryFileWriter>();

/**
 * The writer of TensorBoard logs in `logdir`. A folder has one writer, whose options are those of the first call.
 * @param maxQueue How many summaries may wait in memory.
 * @param flushMillis How long they may wait.
 */
export function summaryFileWriter(
  logdir: string,
  maxQueue = 10,
  flushMillis = 120_000,
  filenameSuffix = '.v2',
): SummaryFileWriter {
  if (typeof logdir !== 'string' || logdir === '') {
    invalid('summaryFileWriter', `logdir must be a folder's path, not ${JSON.stringify(logdir)}`);
  }
  if (/[\\/]/.test(filenameSuffix)) invalid('summaryFileWriter', `the suffix '${filenameSuffix}' must not be a path`);
  const folder = resolve(logdir);
  const writer = writers.get(folder) ?? new SummaryFileWriter(folder, maxQueue, flushMillis, filenameSuffix);
  if (writers.size === 0) process.on('exit', () => writers.forEach(flushOrWarn));
  writers.set(folder, writer);
  return writer;
}
