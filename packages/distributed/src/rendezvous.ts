// Where and as whom a process meets the other ranks.

import { isIP } from 'node:net';
import { checkOptions, invalid } from '@sinter/core';
import { checkWhole, LONGEST_DELAY_MS } from '@sinter/runtime';

/** How a process joins its group. A launcher's variables supply what is left out. */
export interface GroupOptions {
  /** This process's number, from 0. By default `RANK`. */
  readonly rank?: number;
  /** The number of processes. By default `WORLD_SIZE`; without a launcher, the process is a group of one. */
  readonly size?: number;
  /** Where rank 0 listens. By default `MASTER_ADDR` if there are several machines, and otherwise loopback. */
  readonly address?: string;
  /** By default `MASTER_PORT`, or 29500. Under torchrun, which listens there itself, it is the next port. */
  readonly port?: number;
  /** How long a rank waits for the others, at the start and in each collective. The default is ten minutes. */
  readonly timeoutMs?: number;
}

export interface Rendezvous extends Required<GroupOptions> {
  /** The process's number on its machine. */
  readonly localRank: number;
  /** Keeps the ranks of two jobs apart that were given one port. */
  readonly job: string;
}

export const LOOPBACK = '127.0.0.1';
export const MAX_RANKS = 65536;
const OP = 'init';

/** Leaves room for the margins that are added to a time-out. */
const LONGEST_TIMEOUT_MS = LONGEST_DELAY_MS - 60_000;

export const isLoopback = (address: string): boolean =>
  address === 'localhost' || address === '::1' || (isIP(address) === 4 && address.startsWith('127.'));

export function rendezvousOf(options: GroupOptions = {}, variables: NodeJS.ProcessEnv = process.env): Rendezvous {
  checkOptions(OP, options, ['rank', 'size', 'address', 'port', 'timeoutMs']);
  const text = (name: string): string | undefined => variables[name]?.trim() || undefined;
  const read = (name: string, least: number, most: number): number | undefined => {
    const given = text(name);
    return given === undefined ? given : checkWhole(OP, name, /^\d+$/.test(given) ? +given : given, least, most);
  };
  const option = (name: keyof GroupOptions, least: number, most: number): number | undefined =>
    options[name] === undefined ? undefined : checkWhole(OP, name, options[name], least, most);

  const givenSize = option('size', 1, MAX_RANKS) ?? read('WORLD_SIZE', 1, MAX_RANKS);
  const size = givenSize ?? 1;
  const last = (givenSize ?? MAX_RANKS) - 1;
  const rank = option('rank', 0, last) ?? read('RANK', 0, last) ?? (size === 1 ? 0 : undefined);
  if (rank === undefined) invalid(OP, `there are ${size} ranks, but RANK does not say which one this is`);
  if (rank >= size) invalid(OP, `this is rank ${rank}, but WORLD_SIZE does not say how many there are`);

  const onOneMachine = read('LOCAL_WORLD_SIZE', 1, MAX_RANKS) === size;
  const address = options.address ?? (onOneMachine ? undefined : text('MASTER_ADDR')) ?? LOOPBACK;
  if (typeof address !== 'string' || address === '') invalid(OP, 'address must be a host name or an IP address');
  const taken = text('TORCHELASTIC_RUN_ID') === undefined ? 0 : 1;
  return {
    rank,
    size,
    address: address.replace(/^\[(.*)\]$/, '$1'),
    port: option('port', 1, 65535) ?? (read('MASTER_PORT', 1, 65535 - taken) ?? 29500) + taken,
    timeoutMs: option('timeoutMs', 1, LONGEST_TIMEOUT_MS) ?? 600_000,
    localRank: read('LOCAL_RANK', 0, MAX_RANKS) ?? rank,
    job: text('SINTER_JOB') ?? text('TORCHELASTIC_RUN_ID') ?? '',
  };
}
