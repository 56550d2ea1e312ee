import { type Device, type Policy, precisionOn } from '@sinter/core';

const warned = new WeakSet<Device>();

/** The policy with the precision that the device will use. tf32 is the default, so only doing without bf16 is warned of. */
export function policyOn(device: Device, policy: Policy): Policy {
  const precision = precisionOn(device, policy.precision);
  if (precision === policy.precision) return policy;
  if (policy.precision === 'bf16' && !warned.has(device)) {
    warned.add(device);
    const warning = `${device.description} has no Tensor Cores for bf16, so it computes in fp32. It has them for 'fp16'.`;
    process.emitWarning(warning, { code: 'SINTER_NO_BF16' });
  }
  return { ...policy, precision };
}
