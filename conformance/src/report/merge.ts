import type { Report } from './json.js';

/** What one or more runs found on one machine. */
export interface Merged extends Pick<Report, 'machine' | 'cases'> {
  readonly runs: readonly Report[];
}

/** Where runs on a machine share a case, the last that ran it stands. A ratio is always that of a single run. */
export function mergedByMachine(reports: readonly Report[]): Merged[] {
  const keyOf = ({ machine }: Report): string => JSON.stringify([machine.device, machine.cpu]);
  return [...new Set(reports.map(keyOf))].map((key) => {
    const runs = reports.filter((report) => keyOf(report) === key);
    const cases = new Map<string, Report['cases'][number]>();
    for (const outcome of runs.flatMap((run) => run.cases)) {
      if (outcome.status === 'skipped' && cases.has(outcome.name)) continue;
      // It takes its place in the later run's order.
      cases.delete(outcome.name);
      cases.set(outcome.name, outcome);
    }
    const headlined = runs.findLast((run) => run.cases.some(({ section, time }) => section === 'headline' && time));
    return { machine: (headlined ?? runs[runs.length - 1]).machine, cases: [...cases.values()], runs };
  });
}
