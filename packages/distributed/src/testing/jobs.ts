import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** NCCL lets ranks share a GPU only if it takes them for different machines. */
const sharingOneGpu = (rank) => ({ NCCL_HOSTID: `rank-${rank}`, NCCL_IB_DISABLE: '1', NCCL_RAS_ENABLE: '0' });

/** Starts a script as each of `size` ranks, and gives a promise of what each prints. Those that remain are killed. */
export async function startJob(script, size, args) {
  const port = await freePort();
  return Array.from({ length: size }, async (_, rank) => {
    const env = { ...process.env, ...sharingOneGpu(rank), RANK: rank, WORLD_SIZE: size, MASTER_PORT: port };
    const child = spawn(process.execPath, [script, ...args], { env, stdio: ['ignore', 'pipe', 'inherit'] });
    onTestFinished(() => void child.kill('SIGKILL'));
    const [output, [code]] = await Promise.all([text(child.stdout), once(child, 'exit')]);
    return code === 0 && output ? JSON.parse(output) : undefined;
  });
}

export const largestGap = (a, b) =>
  a.length === b.length && a.length > 0 ? a.reduce((most, x, i) => Math.max(most, Math.abs(x - b[i])), 0) : Number.NaN;
