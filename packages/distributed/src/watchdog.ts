// A process that stops a launcher's ranks if the launcher is killed, which no handler of its own would hear. Each line
// of its input lists the process groups that are running, and the input ends when the launcher does.
//
//   node watchdog.js GRACE_MS

import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

const POLL_MS = 50;

/** Whether the group is still there. */
function signal(group: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-group, name);
  } catch {
    return false;
  }
}

let groups: number[] = [];
for await (const line of createInterface({ input: process.stdin })) groups = JSON.parse(line);

const deadline = performance.now() + Number(process.argv[2]);
groups = groups.filter((group) => signal(group, 'SIGTERM'));
while (groups.length > 0 && performance.now() < deadline) {
  await sleep(POLL_MS);
  groups = groups.filter((group) => signal(group, 0));
}
for (const group of groups) signal(group, 'SIGKILL');
