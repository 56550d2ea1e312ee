import type { Usage } from './job.js';
import type { StallWatch } from './stalls.js';
import type { Sample, Service, Subject } from './subject.js';

/** Makes requests one at a time, times them, and keeps a few results for the check of parity. */
export class Driver {
  readonly samples: Sample[] = [];
  /** By `performance.now()`. */
  firstResultAt = Number.NaN;
  private latest: Sample | undefined;

  constructor(
    readonly subject: Subject,
    readonly service: Service,
    readonly watch: StallWatch,
  ) {}

  /** `activity` names the request in a stall. */
  async time(request: number, activity: string): Promise<number> {
    this.watch.enter(`${activity} (${this.subject.requests[request].shape})`);
    const start = performance.now();
    const outputs = await this.service.run(request);
    const end = performance.now();
    const isFirst = this.latest === undefined;
    this.latest = { request, outputs };
    await this.watch.turn();
    if (isFirst) {
      this.firstResultAt = end;
      this.watch.endStart();
    }
    return end - start;
  }

  /** Holds on to the latest result. Nothing is copied. */
  keep(): void {
    if (this.latest && this.latest !== this.samples.at(-1)) this.samples.push(this.latest);
  }

  usage(): Usage | undefined {
    return this.watch.excluding(() => this.service.usage());
  }
}
