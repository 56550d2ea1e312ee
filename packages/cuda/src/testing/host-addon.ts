import { compileForHost, hostLauncher } from './host-compiler.js';

const cString = (text) => Buffer.from(`${text}\0`);

/**
 * Stands in for the CUDA addon, with the host as its GPU, so that the whole device is tested where there is none. Its
 * one library computes float32 matrix products, in two ways that it reports different times for.
 */
export function hostAddon({ memory = 2 ** 30 } = {}) {
  const host = hostLauncher();
  const allocated = new Map();
  const counts = { compiled: 0, captured: 0, replayed: 0, timed: 0, planned: 0 };
  let listener;

  const floatsAt = (address, length) => {
    if (address % 256 !== 0) throw new Error('a library was given an address that is not aligned');
    const floats = new Float32Array(length);
    host.copy(address, new Uint8Array(floats.buffer), 0);
    return floats;
  };

  function multiply({ m, n, k, batch, transposeA, transposeB, strideA, strideB, bias, residual, relu }, addresses) {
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

  function run(_, launches, addresses) {
    for (const { task, slots, grid } of launches) {
      const words = slots.map((slot) => addresses[slot]);
      if (task.matmul) multiply(task.matmul, words);
      else if (task.call) task.call(words);
      else
        host.launch(
          task.entry,
          grid.blocks,
          grid.threads,
          BigInt64Array.from([...words, ...grid.sizes], BigInt),
          +task.barriers,
        );
    }
  }

  const reserved = () => [...allocated.values()].reduce((total, bytes) => total + bytes, 0);

  return {
    counts,
    describeGpu: () => ({ name: 'the host', architecture: 80, memory }),
    openGpu(_, hear) {
      listener = hear;
    },
    compile(sources) {
      counts.compiled += sources.length;
      return compileForHost(sources).map((kernel) => Buffer.from(JSON.stringify(kernel)));
    },
    loadKernel(_, binary) {
      const { library, symbol, barriers } = JSON.parse(Buffer.from(binary).toString());
      const entry = host.find(cString(library), cString(symbol));
      if (entry === 0) throw new Error(`cannot load ${library}`);
      return { entry, barriers };
    },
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
      setImmediate(listener);
    },
    beginDownload(_, address, bytes) {
      const staged = new Uint8Array(bytes);
      host.copy(address, staged, 0);
      return staged;
    },
    finishDownload: (_, staged, into) => into.set(staged),
    synchronize() {},
    mark: () => setImmediate(listener),
    planMatmul(_, matmul) {
      counts.planned++;
      return matmul.typeA === 'float32'
        ? [
            { name: 'slow', matmul, milliseconds: 2 },
            { name: 'quick', matmul, milliseconds: 1 },
          ]
        : [];
    },
    listChoices: (_, choices) => choices.map(({ name }) => ({ name, notes: [] })),
    buildChoice: (_, choices, index) => choices[index],
    workspaceOf: () => 0,
    run,
    capture(_, launches, addresses, repeats) {
      counts.captured++;
      return { launches, addresses: addresses.slice(), repeats };
    },
    replay(gpu, { launches, addresses }) {
      counts.replayed++;
      run(gpu, launches, addresses);
    },
    timeReplay(_, { launches, repeats }) {
      counts.timed++;
      return repeats * launches.reduce((total, { task }) => total + (task.milliseconds ?? 3), 0);
    },
    releaseReplay(_, replay) {
      replay.launches = undefined;
    },
  };
}
