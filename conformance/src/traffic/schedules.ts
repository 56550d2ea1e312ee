// The orders in which a process makes its requests.

import type { Driver } from './driver.js';
import type { Job, Schedule, Timings } from './job.js';
import { median, plateauOf } from './plateau.js';
import { midSized } from './subject.js';

const WARM_REPEATS = 5;
const MIN_STILL_REQUESTS = 30;

const windowOf = ({ tiny }: Job): number => (tiny ? 5 : 1000);

interface Pass {
  readonly count: number;
  readonly budget: number;
  readonly isRepeat?: boolean;
  after?(request: number): Promise<void>;
}

/** Keeps the last result, and of a first pass also the first and the middle one. */
async function pass(driver: Driver, { count, budget, isRepeat, after }: Pass): Promise<number[]> {
  const times: number[] = [];
  let deadline = Infinity;
  for (let request = 0; request < count && performance.now() < deadline; request++) {
    times.push(await driver.time(request, `request ${request + 1}${isRepeat ? ' again' : ''}`));
    if (request === 0) deadline = performance.now() + budget;
    if (driver.subject.keepsAll || (!isRepeat && (request === 0 || request === count >> 1))) driver.keep();
    await after?.(request);
  }
  driver.keep();
  return times;
}

async function once(driver: Driver, job: Job): Promise<Timings> {
  return { times: await pass(driver, job), usage: driver.usage() };
}

async function oneShape(driver: Driver, job: Job): Promise<Timings> {
  const times = await pass(driver, { ...job, count: 1 });
  const requests = [...driver.subject.requests.keys()];
  return {
    times,
    plateau: await plateauOf(driver, { ...job, requests, window: windowOf(job) }),
    usage: driver.usage(),
  };
}

export const SCHEDULES: Readonly<Record<Schedule, (driver: Driver, job: Job) => Promise<Timings>>> = {
  once,

  async twice(driver, job) {
    const first = await once(driver, job);
    return { ...first, repeated: await pass(driver, { ...job, count: first.times.length, isRepeat: true }) };
  },

  async 'each-until-warm'(driver, job) {
    const repeated: number[] = [];
    async function after(request: number): Promise<void> {
      const times: number[] = [];
      while (times.length < WARM_REPEATS) times.push(await driver.time(request, `request ${request + 1} again`));
      repeated.push(median(times));
    }
    return { times: await pass(driver, { ...job, after }), repeated, usage: driver.usage() };
  },

  async 'then-still'(driver, job) {
    const first = await once(driver, job);
    const minRequests = job.tiny ? 1 : MIN_STILL_REQUESTS;
    const requests = [midSized(driver.subject.requests.slice(0, first.times.length))];
    return { ...first, plateau: await plateauOf(driver, { ...job, requests, window: windowOf(job) / 2, minRequests }) };
  },

  async warmed(driver, job) {
    await driver.service.warmup?.();
    return oneShape(driver, job);
  },

  hot: oneShape,
};
