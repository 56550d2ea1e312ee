// Programs written for tfjs-node ask for its backend by name, or look for its binding.

import { findRuntime } from '@sinter/runtime';
import { engine, findBackend, getKernelsForBackend, type KernelBackend, registerKernel } from '@tensorflow/tfjs-core';
import { BACKEND_NAME } from '../backend.js';
import { kernelNamespaces } from '../kernel.js';
import { onBackendStart, TFJS_NODE } from '../registration.js';

/** It is the same backend, so tensors do not move. Its kernels are copied only now, in case tfjs-node brings its own. */
function start(): KernelBackend {
  const name = findRuntime() ? BACKEND_NAME : 'cpu';
  for (const kernel of getKernelsForBackend(name)) registerKernel({ ...kernel, backendName: TFJS_NODE });
  if (name === BACKEND_NAME) kernelNamespaces.add(TFJS_NODE);
  return findBackend(name);
}

/** Lets the backend answer to the name `tensorflow`, unless tfjs-node itself is loaded, now or later. */
export function registerAlias(): void {
  const host = engine();
  if (host.registryFactory[TFJS_NODE]) return;
  host.registryFactory[TFJS_NODE] = { factory: start, priority: Number.MIN_SAFE_INTEGER };
  const { registerBackend } = host;
  host.registerBackend = (name, factory, priority) => {
    if (name === TFJS_NODE && host.registryFactory[name]?.factory === start) {
      kernelNamespaces.delete(name);
      delete host.registryFactory[name];
      delete host.registry[name];
    }
    return registerBackend.call(host, name, factory, priority);
  };
  onBackendStart((backend) => {
    const isUsingGpuDevice = backend.runtime.device.kind === 'cuda';
    const binding = { TF_Version: BACKEND_NAME, isUsingGpuDevice: () => isUsingGpuDevice };
    Object.assign(backend, { binding, isGPUPackage: true, isUsingGpuDevice });
  });
}
