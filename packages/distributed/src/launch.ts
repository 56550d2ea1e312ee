import { type ChildProcess, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { constants } from 'node:os';
import { fileURLToPath } from 'node:url';
import { checkOptions, invalid } from '@sinter/core';
import { listGpus } from '@sinter/cuda';
import { checkWhole } from '@sinter/runtime';
import { LOOPBACK, MAX_RANKS } from './rendezvous.js';

/** What `launch` starts. */
export interface LaunchOptions {
  readonly command: string;
  readonly args?: readonly string[];
  /** The processes on this machine. The default is one for each GPU that can be seen, or 1. */
  readonly ranks?: number;
  /** With several machines, each runs a `launch` with the same `ranks`, `address` and `port`. The default is 1. */
  readonly machines?: number;
  /** This machine's number, from 0. */
  readonly machineRank?: number;
  /** The address of machine 0. The default is loopback. */
  readonly address?: string;
  /** The default is a free one. */
  readonly port?: number;
  /** The default is this process's. */
  readonly env?: NodeJS.ProcessEnv;
}

const OP = 'launch';
const FORWARDED = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** How long a rank has to end after a signal, before it is killed. */
const GRACE_MS = 10_000;

const exitCodeFor = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

async function freePort(): Promise<number> {
  const server = createServer().listen(0, LOOPBACK);
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** The variables of each rank on this machine, which are torchrun's. */
async function variablesOf(options: LaunchOptions): Promise<NodeJS.ProcessEnv[]> {
  const ranks = checkWhole(OP, 'ranks', options.ranks ?? Math.max(listGpus().length, 1), 1, 1024);
  const machines = checkWhole(OP, 'machines', options.machines ?? 1, 1, Math.floor(MAX_RANKS / ranks));
  if (machines > 1 && [options.machineRank, options.address, options.port].includes(undefined)) {
    invalid(OP, "with several machines, it needs this machine's rank, and the address and the port of machine 0");
  }
  const machine = checkWhole(OP, 'machineRank', options.machineRank ?? 0, 0, machines - 1);
  const shared = {
    ...(options.env ?? process.env),
    WORLD_SIZE: `${machines * ranks}`,
    LOCAL_WORLD_SIZE: `${ranks}`,
    GROUP_RANK: `${machine}`,
    MASTER_ADDR: options.address ?? LOOPBACK,
    MASTER_PORT: `${checkWhole(OP, 'port', options.port ?? (await freePort()), 1, 65535)}`,
    TORCHELASTIC_RUN_ID: undefined,
    ...(machines === 1 && { SINTER_JOB: randomUUID() }),
  };
  return Array.from({ length: ranks }, (_, local) => ({
    ...shared,
    RANK: `${machine * ranks + local}`,
    LOCAL_RANK: `${local}`,
  }));
}

/** Signals a rank and whatever it has started. */
function signalGroup({ pid }: ChildProcess, signal: NodeJS.Signals): void {
  try {
    if (pid !== undefined) process.kill(-pid, signal);
  } catch {
    // It has ended meanwhile.
  }
}

/** Starts the process that stops the ranks if this one is killed. `watch` tells it which are running. */
function startWatchdog(): { watch(ranks: Iterable<ChildProcess>): void; dismiss(): void } {
  const script = fileURLToPath(new URL('./watchdog.js', import.meta.url));
  // It takes none of this process's options, and is in a group of its own so that it is not killed along with it.
  const child = spawn(process.execPath, [script, `${GRACE_MS}`], {
    env: { ...process.env, NODE_OPTIONS: undefined },
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  // The job is worth running even without it.
  for (const emitter of [child, child.stdin]) emitter?.on('error', () => {});
  child.unref();
  return {
    watch: (ranks) => child.stdin?.write(`${JSON.stringify([...ranks].flatMap(({ pid }) => pid ?? []))}\n`),
    dismiss: () => child.stdin?.end(),
  };
}

/**
 * Starts the ranks of one machine, and resolves when all have ended. If one fails, the others are stopped, and signals
 * are passed on to them. They are stopped too if this process is killed. It gives the code to exit with: 0, the first
 * failed rank's, or 128 plus a signal's number.
 */
export async function launch(options: LaunchOptions): Promise<number> {
  checkOptions(OP, options, ['command', 'args', 'ranks', 'machines', 'machineRank', 'address', 'port', 'env']);
  const { command } = options;
  const args = [...(options.args ?? [])];
  if (typeof command !== 'string' || command === '') invalid(OP, 'it needs a command');
  const environments = await variablesOf(options);
  const running = new Set<ChildProcess>();
  const watchdog = startWatchdog();
  let exitCode: number | undefined;
  let killer: NodeJS.Timeout | undefined;

  const signalAll = (signal: NodeJS.Signals): void => {
    for (const child of running) signalGroup(child, signal);
  };
  const kill = (): void => signalAll('SIGKILL');
  const stop = (signal: NodeJS.Signals, code = exitCodeFor(signal)): void => {
    exitCode ??= code;
    signalAll(signal);
    killer ??= setTimeout(kill, GRACE_MS);
  };
  const forward = (signal: NodeJS.Signals): void => stop(signal);

  async function run(env: NodeJS.ProcessEnv): Promise<void> {
    // In a process group of its own, a rank hears Ctrl-C once, from here, and not from the terminal as well.
    const child = spawn(command, args, { env, stdio: ['ignore', 'inherit', 'inherit'], detached: true });
    running.add(child);
    watchdog.watch(running);
    const [code, ending] = await once(child, 'exit').then(
      ([status, signal]) =>
        signal ? [exitCodeFor(signal), `was ended by ${signal}`] : [status, `exited with code ${status}`],
      (error: Error) => [127, `could not be started (${error.message})`],
    );
    running.delete(child);
    watchdog.watch(running);
    if (code === 0 || exitCode !== undefined) return;
    process.stderr.write(
      `sinter launch: rank ${env.RANK} ${ending}${running.size > 0 ? '; stopping the others' : ''}\n`,
    );
    stop('SIGTERM', code);
  }

  for (const signal of FORWARDED) process.on(signal, forward);
  process.on('exit', kill);
  try {
    await Promise.all(environments.map(run));
    return exitCode ?? 0;
  } finally {
    clearTimeout(killer);
    watchdog.dismiss();
    for (const signal of FORWARDED) process.off(signal, forward);
    process.off('exit', kill);
  }
}
