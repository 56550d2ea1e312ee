import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { SinterError } from '@sinter/core';
import { type LaunchOptions, launch as launchRanks } from '@sinter/distributed';
import { CommandError, type Outcome, outcomeOf } from './outcome.js';

type Options = Omit<LaunchOptions, 'command' | 'args' | 'env'> & { json?: boolean };

export async function launch([script, ...args]: string[], { json: _, ...options }: Options): Promise<Outcome> {
  if (!existsSync(script)) throw new CommandError('USAGE', `the script ${script} does not exist`);
  try {
    const status = await launchRanks({ ...options, command: process.execPath, args: [resolve(script), ...args] });
    return { ...outcomeOf({ ok: status === 0, status }, []), status };
  } catch (error) {
    const isMistake = error instanceof SinterError && error.code === 'INVALID_ARGUMENT';
    throw isMistake ? new CommandError('USAGE', error.message) : error;
  }
}
