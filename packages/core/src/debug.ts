// The setting `debug`: what the compiler makes, as text on standard error.

import { type Grammar, SWITCH, subsetOf } from './setting-values.js';

const TOPICS = ['passes', 'programs', 'kernels'] as const;

export type DebugTopic = (typeof TOPICS)[number];

/** Reads a list, the text `passes,kernels`, or a switch for all the topics. */
export const DEBUG_TOPICS: Grammar<readonly DebugTopic[]> = {
  expects: `true, false, or a list of any of ${TOPICS.join(', ')}`,
  parse(given) {
    const isOn = SWITCH.parse(given);
    if (isOn !== undefined) return isOn ? TOPICS : [];
    return subsetOf(TOPICS, given);
  },
};

let enabled: readonly DebugTopic[] = [];

export function enableDebugTopics(topics: readonly DebugTopic[]): void {
  enabled = topics;
}

/** `text` is called only if the topic is enabled. If it gives nothing, nothing is printed. */
export function debug(topic: DebugTopic, title: string, text: () => string | undefined): void {
  const body = enabled.includes(topic) ? text() : undefined;
  if (body !== undefined) process.stderr.write(`== ${title}\n${body}\n\n`);
}
