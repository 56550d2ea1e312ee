import { complete, messageOf } from '@sinter/core';
import { driverRelease, openDriver } from '@sinter/cuda';
import { cudaAddon } from '@sinter/native';

export interface Driver {
  /** The newest CUDA that it runs, as 13000 for 13.0. Absent if there is no sign of a driver that runs CUDA 12. */
  readonly cuda?: number;
  /** Such as 580.65.06. */
  readonly release?: string;
  /** Why it cannot be used, and the cure. */
  readonly fault?: string;
}

const FIRST_RELEASES = [
  { cuda: 13000, first: 580 },
  { cuda: 12000, first: 525 },
];

/** A driver that does not start, as when no GPU is visible, is still known by its kernel module. */
export function findDriver(release = driverRelease()): Driver {
  try {
    return { cuda: complete(openDriver(cudaAddon())), release };
  } catch (error) {
    const cuda = FIRST_RELEASES.find(({ first }) => Number.parseInt(release ?? '', 10) >= first)?.cuda;
    return { cuda, release, fault: messageOf(error) };
  }
}
