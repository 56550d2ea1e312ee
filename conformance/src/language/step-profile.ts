import { type Profile, type ProfiledStep, profile } from '@sinter/onnxruntime';
import type { InferenceSession } from 'onnxruntime-node';
import { mean } from '../figure.js';
import { figure, tableOf } from '../report/format.js';
import type { Feeds } from './conversation.js';
import type { StepProfile } from './job.js';

const MAX_SUMMARY_ROWS = 24;
const MAX_SUMMARY_WIDTH = 190;

const textOf = ({ engine, ops, shapes }: ProfiledStep): string => `${engine}: ${ops}  ${shapes}`;

function cellsOf(steps: readonly ProfiledStep[]): string[] {
  const microseconds = 1000 * mean(steps.map(({ milliseconds }) => milliseconds));
  const rate = mean(steps.map(({ gigabytesPerSecond }) => gigabytesPerSecond));
  return [figure(microseconds * steps.length), String(steps.length), figure(microseconds), rate.toFixed(0)];
}

export function tablesOf(what: string, { steps, milliseconds }: Profile): StepProfile {
  const kinds = [...new Set(steps.map(textOf))].map((text) => [
    ...cellsOf(steps.filter((step) => textOf(step) === text)),
    text,
  ]);
  const costliest = kinds.sort(([a], [b]) => Number(b) - Number(a)).slice(0, MAX_SUMMARY_ROWS);
  const summary = tableOf([['µs', 'steps', 'µs each', 'GB/s', 'kind'], ...costliest], 'rrrrl').split('\n');
  const rows = steps.map((step) => [...cellsOf([step]).slice(2), `${textOf(step)}  ${step.detail}`]);
  return {
    title: `${what}: ${steps.length} steps, ${figure(milliseconds)} ms when each is timed alone`,
    summary: summary.map((line) => line.slice(0, MAX_SUMMARY_WIDTH)).join('\n'),
    steps: tableOf([['µs', 'GB/s', 'step'], ...rows], 'rrl'),
  };
}

/** Runs the session on `feeds`, timing each step on its own. */
export const stepProfile = async (what: string, session: InferenceSession, feeds: Feeds): Promise<StepProfile> =>
  tablesOf(what, await profile(session, feeds));
