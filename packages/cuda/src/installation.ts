// What the `sinter` command needs in order to describe an installation, and to complete it.

export { cudaVersionText, libraryVersionText, openDriver, openFrom } from './libraries.js';
export { buildOf } from './library-builds.js';
export {
  bestCopy,
  CUDA_MAJORS,
  type CudaMajor,
  majorsFor,
  ownFolder,
  placeOf,
  searchPlaces,
} from './library-search.js';
