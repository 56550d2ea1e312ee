import { Driver } from './driver.js';
import type { Job, Trace } from './job.js';
import { SCHEDULES } from './schedules.js';
import { StallWatch } from './stalls.js';
import { midSized, type Subject } from './subject.js';

async function subjectOf(job: Job): Promise<Subject> {
  const { work } = job;
  switch (work.subject) {
    case 'onnx':
      return (await import('./subjects/onnx.js')).onnxSubject({ ...job, work });
    case 'crops':
      return (await import('./subjects/crops.js')).cropsSubject(job);
    case 'episodes':
      return (await import('./subjects/episodes.js')).episodesSubject(job);
    case 'lora':
      return (await import('./subjects/lora.js')).loraSubject(job);
    case 'volume':
      return (await import('./subjects/volume.js')).volumeSubject(job);
  }
}

/** Serves a job's requests in this process. */
export async function traceOf(job: Job): Promise<Trace> {
  const subject = await subjectOf(job);
  // Collecting what is left from making the inputs would otherwise be a stall.
  globalThis.gc?.();

  const watch = new StallWatch();
  watch.enter('import');
  await subject.load?.();
  watch.enter('create');
  const start = performance.now();
  const service = await subject.create();
  const created = performance.now() - start;
  const driver = new Driver(subject, service, watch);
  const timings = await SCHEDULES[job.schedule](driver, job);
  const stalls = watch.stop();
  const peakResident = 1024 * process.resourceUsage().maxRSS;

  const made = subject.requests.slice(0, timings.times.length);
  const inspection = await service.inspect?.(midSized(made));
  const parity = job.checksParity ? await service.parity(driver.samples) : undefined;
  return {
    ...timings,
    ...inspection,
    ...{ created, firstResult: driver.firstResultAt - start, stalls, peakResident },
    shapes: made.map(({ shape }) => shape),
    error: parity?.error,
    problems: [...(inspection?.problems ?? []), ...(parity?.problems ?? [])],
  };
}
