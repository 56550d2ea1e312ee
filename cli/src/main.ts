// The command line. Each command's code is loaded only when it runs.

import { createRequire } from 'node:module';
import { printable } from '@sinter/core';
import { Command, CommanderError, InvalidArgumentError, Option } from 'commander';
import type { Size } from './models/inputs.js';
import { CommandError, failureOf, type Outcome } from './outcome.js';

const { version } = createRequire(import.meta.url)('../package.json') as { version: string };

function whole(least: number): (text: string) => number {
  return (text) => {
    if (/^\s*\d{1,9}\s*$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number, ${least} or more.`);
  };
}

/** Gathers the repeats of an option whose values are NAME=VALUE. The name may hold any character. */
function named<T>(parse: (text: string) => T): (text: string, earlier?: Map<string, T>) => Map<string, T> {
  return (text, earlier = new Map()) => {
    const at = text.lastIndexOf('=');
    if (at < 1) throw new InvalidArgumentError('It must be NAME=VALUE.');
    return earlier.set(text.slice(0, at), parse(text.slice(at + 1)));
  };
}

/** A number, or a range such as 8..256. */
function size(least: number): (text: string) => Size {
  return (text) => {
    const [min, max = min, ...more] = text.split('..').map(whole(least));
    if (more.length > 0 || min > max) throw new InvalidArgumentError('A range must be MIN..MAX, such as 8..256.');
    return min === max ? min : { min, max };
  };
}

function shape(text: string): Size[] {
  const sizes = text.trim().replace(/^\[(.*)\]$/, '$1');
  return sizes === '' ? [] : sizes.split(/[,x×]/i).map(size(0));
}

let outcome: Outcome | undefined;
let json = false;

const program = new Command('sinter')
  .description('cuDNN and cuBLAS for Node.js')
  .version(version)
  .enablePositionalOptions()
  .exitOverride()
  .showHelpAfterError('(add --help for the usage)')
  .addHelpText('after', '\nThe exit status is 0 for success, 1 for a failure, and 2 for a mistake in the command.');

function command(usage: string, description: string, run: (command: Command) => Promise<Outcome>): Command {
  const made = program.command(usage).description(description).option('--json', 'print the result as JSON');
  return made.action(async () => {
    json = made.opts().json === true;
    outcome = await run(made);
  });
}

const DEVICE = ['--device <name>', 'cuda, cuda:N, or cpu for the reference device (default: SINTER_DEVICE)'] as const;

function withModelOptions(made: Command): Command {
  return made
    .option(
      '--batch <size>',
      "the size of each input's first axis, where the model leaves it open (default: 1)",
      size(1),
    )
    .option('--dim <name=size>', 'the size of an open axis, such as sequence=128 or pixels:2=224', named(size(0)))
    .option('--shape <input=sizes>', "an input's whole shape, such as pixels=1,3,224,224", named(shape))
    .option(
      '--input <[name=]file>',
      'real inputs, from a .npy or .safetensors file',
      (file, earlier: string[] = []) => [...earlier, file],
    )
    .addHelpText('after', '\nA size may be a range, such as 8..256, from which each request draws its own.')
    .option('--precision <name>', 'fp32, tf32, fp16 or bf16 (default: SINTER_PRECISION, or tf32)')
    .option(...DEVICE);
}

command('doctor', 'check the driver, the GPUs and the libraries, and give the cure for each fault', async (given) =>
  (await import('./doctor.js')).doctor(version, given.opts()),
).option(...DEVICE);

command('setup', "fetch NVIDIA's libraries to suit the driver", async (given) =>
  (await import('./setup/setup.js')).setup(given.opts()),
)
  .addOption(new Option('--cuda <major>', 'the version of CUDA (default: from the driver)').choices(['12', '13']))
  .option('--nccl', 'fetch NCCL too, for training on several GPUs')
  .option('--index-url <url>', 'the Python package index (default: PIP_INDEX_URL, or the standard one)')
  .option('--dry-run', 'list what would be fetched');

withModelOptions(
  command('bench <model>', "compare a model.onnx or model.json with its host's CPU path", async (given) =>
    (await import('./bench/bench.js')).bench(given.args[0], given.opts()),
  ),
).option('--runs <count>', 'how many runs to time (default: as many as take about two seconds)', whole(1));

withModelOptions(
  command('explain <model>', 'say what runs each part of a model, and why any is left to the CPU', async (given) =>
    (await import('./explain.js')).explain(given.args[0], given.opts()),
  ),
);

command('cache', 'show the cache of compiled kernels and tuning choices', async (given) =>
  (await import('./cache.js')).cache(given.opts()),
).option('--clear', 'empty it');

command('launch <script> [arguments...]', 'run a training script once for each GPU', async (given) =>
  (await import('./launch.js')).launch(given.args, given.opts()),
)
  .passThroughOptions()
  .option('--ranks <count>', 'processes on this machine (default: one for each GPU)', whole(1))
  .option('--machines <count>', 'machines in the job, each of which runs this command', whole(1))
  .option('--machine-rank <number>', "this machine's number, from 0", whole(0))
  .option('--address <host>', 'the address of machine 0 (default: loopback)')
  .option('--port <number>', 'the port on machine 0 (default: a free one)', whole(1));

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) outcome = failureOf(error);
  else if (error.exitCode !== 0) {
    // Commander has told people already.
    json = process.argv.includes('--json');
    outcome = { ...failureOf(new CommandError('USAGE', error.message.replace(/^error: /, ''))), lines: [] };
  }
}

if (outcome) {
  const { data, lines, status = data.ok ? 0 : 1 } = outcome;
  if (json) console.log(JSON.stringify(data, null, 2).split('\n').map(printable).join('\n'));
  else if (lines.length > 0) console['error' in data ? 'error' : 'log'](lines.map(printable).join('\n'));
  process.exitCode = status;
}
