import { messageOf, SinterError } from '@sinter/core';
import type { CudaAddon, GpuHandle } from '@sinter/native';

/** What only gives things up. It does nothing once the GPU is lost, so that tensors and sessions can still be disposed. */
const RELEASES = /^(free|release)/;
/** What only follows a job, which must end whatever has become of the GPU. */
const FOLLOWS_JOB = /Job/;

/**
 * Gives the addon's errors a code. After a fault such as an illegal address CUDA refuses all work for the rest of the
 * process, in many different words, so from then on every call throws the same error.
 */
export class Health {
  /** The addon, to be used in place of the plain one. */
  readonly addon: CudaAddon;
  private fault: string | undefined;

  constructor(
    private readonly plain: CudaAddon,
    private readonly handle: GpuHandle,
  ) {
    const members = Object.entries(plain).map(([name, member]) => [
      name,
      typeof member === 'function' && !FOLLOWS_JOB.test(name) ? this.watched(member, RELEASES.test(name)) : member,
    ]);
    this.addon = Object.fromEntries(members);
  }

  /** Throws if the GPU is lost. */
  check(): void {
    if (this.fault !== undefined) throw this.errorFor(this.fault);
  }

  /** The error to report for a failure of the addon's. */
  errorFor(cause: unknown): SinterError {
    try {
      if (this.fault === undefined) this.plain.checkGpu(this.handle);
    } catch (fault) {
      this.fault = messageOf(fault).replace(/^.*? failed: /, '');
    }
    if (this.fault === undefined) return new SinterError('DEVICE', messageOf(cause), { cause });
    const cure = 'Restart the process; SINTER_EAGER=1 finds the op that causes it.';
    return new SinterError('DEVICE_LOST', `the GPU cannot be used after a fatal error, ${this.fault}. ${cure}`);
  }

  private watched(call: (...given: unknown[]) => unknown, releases: boolean) {
    return (...given: unknown[]): unknown => {
      if (releases && this.fault !== undefined) return undefined;
      this.check();
      try {
        return call(...given);
      } catch (cause) {
        const error = this.errorFor(cause);
        if (releases && this.fault !== undefined) return undefined;
        throw error;
      }
    };
  }
}
