// A worker inherits no first import, and not even the flag if it is given `execArgv` or a script as text.

import { syncBuiltinESMExports } from 'node:module';
import { fileURLToPath } from 'node:url';
import threads, { type Worker, type WorkerOptions } from 'node:worker_threads';

/** Has every later worker load `entry` first. */
export function hookWorkers(entry: string): void {
  const preload = `--require=${fileURLToPath(entry)}`;
  threads.Worker = new Proxy(threads.Worker, {
    construct(stock, [script, options]: [string | URL, WorkerOptions?], kind) {
      const start = (flags: readonly string[]): Worker => {
        const execArgv = flags.includes(preload) ? flags : [preload, ...flags];
        return Reflect.construct(stock, [script, { ...options, execArgv }], kind);
      };
      if (options?.execArgv) return start(options.execArgv);
      try {
        return start(process.execArgv);
      } catch (error) {
        const { code, message } = error as NodeJS.ErrnoException;
        if (code !== 'ERR_WORKER_INVALID_EXEC_ARGV') throw error;
        // Flags for the whole process, such as V8's, hold in a worker but cannot be given to it. The error lists them.
        const refused = message.slice(message.indexOf(': ') + 2).split(', ');
        return start(process.execArgv.filter((flag) => !refused.includes(flag)));
      }
    },
  });
  syncBuiltinESMExports();
}
