import { execFile } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { parseArgs, promisify } from 'node:util';
import { pythonCommand } from '../baselines/peers.js';
import { runCommand } from '../command.js';
import { PACKAGE, writeAtomically } from '../paths.js';
import { REFERENCES, type References, readReferences } from './fingerprint.js';
import { BENCHMARKS } from './table.js';

const USAGE = `Usage: node conformance/dist/benchmarks/record.js [--all] [--tiny]

Computes with PyTorch ($PYTHON, or python3) the references that references.json lacks, and drops those that are unused.

  --all    compute every reference again
  --tiny   only those of the cases that need no GPU`;

const FLAG = { type: 'boolean', default: false } as const;
const MAX_PROCESSES = 4;

async function computed(keys: readonly string[]): Promise<References[]> {
  if (keys.length === 0) return [];
  const { stdout } = await promisify(execFile)(pythonCommand(), [join(PACKAGE, 'python/references.py'), ...keys]);
  return stdout.split('\n').flatMap((line) => (line.startsWith('{') ? [JSON.parse(line)] : []));
}

runCommand(async () => {
  const { values } = parseArgs({ options: { help: FLAG, all: FLAG, tiny: FLAG } });
  if (values.help) {
    console.log(USAGE);
    return 0;
  }
  const references = readReferences();
  const keysOf = (rows: typeof BENCHMARKS): string[] => [...new Set(rows.map(({ key }) => key))];
  const chosen = keysOf(BENCHMARKS.filter(({ needsGpu }) => !(values.tiny && needsGpu)));
  const wanted = chosen.filter((key) => values.all || !references[key]);
  const length = Math.min(MAX_PROCESSES, Math.ceil(availableParallelism() / 2));
  const shares = Array.from({ length }, (_, share) => wanted.filter((_key, i) => i % length === share));
  Object.assign(references, ...(await Promise.all(shares.map(computed))).flat());
  const kept = keysOf(BENCHMARKS).flatMap((key) => (references[key] ? [[key, references[key]]] : []));
  writeAtomically(REFERENCES, `${JSON.stringify(Object.fromEntries(kept.sort()), null, 2)}\n`);
  console.log(`Computed ${wanted.length} references, and wrote ${REFERENCES}`);
  return 0;
});
