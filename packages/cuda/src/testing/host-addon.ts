import { hostLauncher } from './host-compiler.js';
import { hostJobs, sleepUntil } from './host-jobs.js';

const cString = (text) => Buffer.from(`${text}\0`);

/** What the driver says of an H100. */
export const HOPPER = {
  ...{ name: 'H100', architecture: 90, memory: 2 ** 36, multiprocessors: 132, threadsPerMultiprocessor: 2048 },
  ...{ sharedMemoryPerMultiprocessor: 228 << 10, sharedMemoryPerBlock: 227 << 10, l2Cache: 50 << 20 },
};

/** The launches in a sequence's words. */
function unpack(tasks, words) {
  const launches = [];
  for (let at = 0; at < words.length; at += 4 + words[at + 3]) {
    const [task, blocks, threads, count] = words.subarray(at, at + 4);
    launches.push({ task: tasks[task], blocks, threads, args: [...words.subarray(at + 4, at + 4 + count)] });
  }
  return launches;
}

/** The matmul with the sizes that follow its addresses, if any do. */
function sizedBy(matmul, args) {
  const sizes = args.slice(4 + matmul.bias + matmul.residual);
  if (sizes.length === 0) return matmul;
  if (sizes.length !== 7) throw new Error('a matmul takes seven sizes, or none');
  const [m, n, k, batch, strideA, strideB] = sizes;
  if (k === 0 && m * n * batch > 0) throw new Error('a matmul needs something to sum over');
  return { ...matmul, m, n, k, batch, strideA, strideB };
}

/**
 * A fake CUDA addon, with the host as its GPU, so that the whole device is tested where there is none. Its
 * one library computes float32 matmuls, in two ways that it reports different times for.
 *
 * Jobs and events are done `latency` milliseconds late. `library.choicesFor` and `workspaceOf` may be replaced to vary the library.
 */
export function hostAddon({ memory = 2 ** 30, latency = 0, card } = {}) {
  const host = hostLauncher();
  const allocated = new Map();
  const counts = { compiled: 0, captured: 0, replayed: 0, timed: 0, planned: 0, cancelled: 0 };
  const jobs = hostJobs(latency, counts);
  let listeners;

  const floatsAt = (address, length) => {
    if (address % 256 !== 0) throw new Error('a library was given an address that is not aligned');
    const floats = new Float32Array(length);
    host.copy(address, new Uint8Array(floats.buffer), 0);
    return floats;
  };

  function multiply({ m, n, k, batch, transposeA, transposeB, strideA, strideB, bias, residual, relu }, addresses) {
    if (m * n * batch === 0) return;
    const a = floatsAt(addresses.shift(), m * k + (batch - 1) * strideA);
    const b = floatsAt(addresses.shift(), k * n + (batch - 1) * strideB);
    const terms = [bias && floatsAt(addresses.shift(), m), residual && floatsAt(addresses.shift(), batch * m * n)];
    const d = floatsAt(addresses[0], batch * m * n).map((_, at) => {
      const [row, column, index] = [at % m, Math.floor(at / m) % n, Math.floor(at / (m * n))];
      let total = 0;
      for (let i = 0; i < k; i++) {
        const left = a[index * strideA + (transposeA ? row * k + i : i * m + row)];
        total += left * b[index * strideB + (transposeB ? i * n + column : column * k + i)];
      }
      for (const term of terms) if (term) total += term[at % term.length];
      return relu ? Math.max(total, 0) : total;
    });
    host.copy(addresses[0], new Uint8Array(d.buffer), 1);
  }

  function run(launches) {
    jobs.passTime();
    for (const { task, blocks, threads, args } of launches) {
      if (task.matmul) multiply(sizedBy(task.matmul, args), [...args]);
      else if (task.call) task.call(args);
      else if (args.length !== task.count) throw new Error('a kernel got the wrong number of arguments');
      else if (blocks > 0) host.launch(task.entry, blocks, threads, BigInt64Array.from(args, BigInt), +task.barriers);
    }
  }

  const reserved = () => [...allocated.values()].reduce((total, bytes) => total + bytes, 0);

  const library = {
    choicesFor: (matmul) =>
      matmul.typeA === 'float32'
        ? [
            { name: 'slow', matmul, milliseconds: 2 },
            { name: 'quick', matmul, milliseconds: 1 },
          ]
        : [],
  };

  return {
    ...jobs.bindings,
    counts,
    startJob: jobs.start,
    openContext: () => jobs.start(() => ({})),
    describeGpu: () => ({
      ...{ name: 'the host', architecture: 80, memory, multiprocessors: 108, threadsPerMultiprocessor: 2048 },
      ...{ sharedMemoryPerMultiprocessor: 164 << 10, sharedMemoryPerBlock: 163 << 10, l2Cache: 40 << 20 },
      ...{ pools: true, integrated: false, tcc: true, ...card },
    }),
    compilerArchitectures: () => [75, 80, 86, 89, 90],
    avoidMatmulAlgorithms() {},
    wasRefusedPinning: () => false,
    openGpu(_, hear) {
      listeners = hear;
    },
    loadKernel: (_, binary, count) =>
      jobs.start(() => {
        const { library: path, symbol, barriers } = JSON.parse(Buffer.from(binary).toString());
        const entry = host.find(cString(path), cString(symbol));
        if (entry === 0) throw new Error(`cannot load ${path}`);
        return { entry, barriers, count };
      }),
    allocate(_, bytes) {
      if (reserved() + bytes > memory) return 0;
      const address = host.allocate(bytes);
      allocated.set(address, bytes);
      return address;
    },
    free(_, address) {
      if (!allocated.has(address)) throw new Error('that address is not allocated');
      host.free(address, allocated.get(address));
      allocated.delete(address);
    },
    trim() {},
    available: () => memory - reserved(),
    checkGpu() {},
    touchPages: async () => {},
    pushRange() {},
    popRange() {},
    reserved,
    upload: (_, address, data) => host.copy(address, data, 1),
    uploadAndMark(_, address, data) {
      host.copy(address, data, 1);
      setImmediate(listeners.uploads);
    },
    canShare: () => true,
    // It reads late, as the other stream does.
    downloadAndMark(_, address, into) {
      setImmediate(() => listeners.downloads(void host.copy(address, into, 0)));
    },
    copy(_, to, __, from, bytes) {
      const staged = new Uint8Array(bytes);
      host.copy(from, staged, 0);
      host.copy(to, staged, 1);
    },
    beginDownload(_, ...ranges) {
      const parts = Array.from({ length: ranges.length / 2 }, (_, i) => new Uint8Array(ranges[2 * i + 1]));
      for (const [i, part] of parts.entries()) host.copy(ranges[2 * i], part, 0);
      return parts.length === 1 ? parts[0] : Buffer.concat(parts);
    },
    isDownloadDone: () => true,
    finishDownload(_, staged, into, rest = new Uint8Array(0)) {
      into.set(staged.subarray(0, staged.length - rest.length));
      rest.set(staged.subarray(staged.length - rest.length));
    },
    synchronize() {},
    mark: () => setImmediate(listeners.marks),
    library,
    planMatmul: (_, matmul) =>
      jobs.start(() => {
        counts.planned++;
        const handle = library.choicesFor(matmul);
        return { handle, list: handle.map(({ name, notes = [] }) => ({ name, notes })) };
      }),
    buildChoice: (_, choices, index) => jobs.start(() => choices[index]),
    workspaceOf: () => 0,
    run(_, tasks, words) {
      jobs.passTime();
      for (const [launch, each] of unpack(tasks, words).entries()) {
        try {
          run([each]);
        } catch (error) {
          throw Object.assign(error, { launch });
        }
      }
    },
    capture(_, tasks, words, __, repeats) {
      const launches = unpack(tasks, words);
      return jobs.start(() => {
        counts.captured++;
        return { launches, repeats };
      });
    },
    replay(_, { launches }) {
      counts.replayed++;
      run(launches);
    },
    releaseReplay(_, replay) {
      replay.launches = undefined;
    },
    timeReplay(_, { launches, repeats }, runs) {
      counts.timed++;
      run(launches);
      const each = repeats * launches.reduce((total, { task }) => total + (task.milliseconds ?? 3), 0);
      return { runs: new Array(runs).fill(each), queuing: 0 };
    },
    readTiming: (_, timing) => timing,
    recordEvent: () => performance.now() + latency,
    isEventDone: (_, dueAt) => performance.now() >= dueAt,
    waitForEvent: (_, dueAt) => sleepUntil(dueAt),
  };
}
