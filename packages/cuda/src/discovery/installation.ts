// What the `sinter` command needs in order to describe an installation, and to complete it.

export { describeCard, examine, libraryFaults } from './findings.js';
export { cudaVersionText, driverRelease, libraryVersionText, openDriver, openFrom } from './libraries.js';
export { buildOf } from './library-builds.js';
export {
  bestCopy,
  type CudaMajor,
  majorsFor,
  ownFolder,
  placeOf,
  searchPlaces,
} from './library-search.js';
