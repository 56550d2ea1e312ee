// Every third-party file that set-up fetches, other than npm's. Changing a pin makes set-up fetch again.

/**
 * @typedef {object} CondaPackage
 * @property {string} file Its path within the conda-forge channel.
 * @property {string} sha256
 * @property {string} take The folder of the package that is kept.
 */

const CUDA = 'targets/x86_64-linux';

/** Reads conda packages, so that no conda client is needed. */
export const RATTLER = 'py-rattler==0.30.0';

export const CLANG_FORMAT = 'clang-format==23.1.5';

/** Only its headers are used, so one wheel serves every Python version and platform. */
export const CUDNN_FRONTEND = {
  requirement: 'nvidia-cudnn-frontend==1.35.1',
  python: '3.11',
  platform: 'manylinux_2_28_x86_64',
  sha256: 'fde19f36d52b93a2a99f01b7d6f3226a7bb1b36a82f27e7e044d261683a263a2',
};

/** @type {CondaPackage[]} */
export const HEADERS = [
  {
    file: 'noarch/cuda-cudart-dev_linux-64-13.0.96-h376f20c_0.conda',
    sha256: '9730992d8a9696cb740420a40340e8ae142e26ec42e0cb3a74c6bfb9f3d43d75',
    take: `${CUDA}/include`,
  },
  {
    file: 'noarch/cuda-crt-dev_linux-64-13.0.88-ha770c72_0.conda',
    sha256: 'dff9f97d3c8f47e1e4b6d486401d11a2d8aa9474a07adbd177b042a8cb640e1f',
    take: `${CUDA}/include`,
  },
  {
    file: 'noarch/cuda-cccl_linux-64-13.0.85-ha770c72_0.conda',
    sha256: 'a6e372858d440e3adcea6902a013f9e5df5794ac414532bf21340919565406fc',
    take: `${CUDA}/include`,
  },
  {
    file: 'linux-64/cuda-nvrtc-dev-13.0.88-hecca717_0.conda',
    sha256: 'dead6966a5fd1e464ed0715a9230998debb3dcc8a43a3b72122dee10a30e00d7',
    take: `${CUDA}/include`,
  },
  {
    file: 'linux-64/cuda-nvtx-dev-13.0.85-ha770c72_0.conda',
    sha256: 'e02d912de2b9830436d1e07f46922aa8e574f13ddb2d9eacb8d1d0c57504047b',
    take: `${CUDA}/include`,
  },
  {
    file: 'linux-64/libcublas-dev-13.1.0.3-h676940d_0.conda',
    sha256: 'd56ac7ec0071a9de110172d194284ce10a3d5883ed0da50af8b21c23f918db50',
    take: `${CUDA}/include`,
  },
  {
    file: 'linux-64/libcudnn-dev-9.20.0.48-h7bcfba5_0.conda',
    sha256: '75360bf750a3787dc9d6d3e55703182180309cad40197167afb44d70ee10a6b7',
    take: 'include',
  },
  {
    file: 'linux-64/onnxruntime-cpp-1.24.2-hc421db2_0_cpu.conda',
    sha256: 'b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c',
    take: 'include',
  },
];

/** @type {CondaPackage[]} */
export const NVRTC = [
  {
    file: 'linux-64/cuda-nvrtc-13.0.88-hecca717_0.conda',
    sha256: 'e84b749251df8111359420c313b800fa896d18d44c07c7c3eec1abd155bb6b69',
    take: `${CUDA}/lib`,
  },
];

/**
 * The last release that ships its node tests as files.
 * @type {CondaPackage[]}
 */
export const ONNX_NODE_TESTS = [
  {
    file: 'linux-64/onnx-1.22.0-py311hfd40112_2.conda',
    sha256: '7ecac4bd3efb8bac208314f140d1f5c8ccc5b0993f2d3eebeced78b2911ea7a9',
    take: 'lib/python3.11/site-packages/onnx/backend/test/data/node',
  },
];
