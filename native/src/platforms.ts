// All that TypeScript needs to know of the platforms that have addons. C++ has its part in common/platform.h.

export type PlatformName = 'linux-x64' | 'linux-arm64' | 'win32-x64';

export type LibraryName = 'cudart' | 'nvrtc' | 'cublasLt' | 'cudnn' | 'cudnn_graph' | 'nccl';

export interface Platform {
  /** The major versions of CUDA that the addon can use, newest first. */
  readonly majors: readonly (12 | 13)[];
  readonly driver: string;
  /** Where the driver may be without the loader's knowing. */
  readonly driverFolders: readonly string[];
  fileOf(library: LibraryName, cuda: number): string;
  /** Matches NVRTC's helper, and captures the major and minor version. */
  readonly builtins: RegExp;
  /** Matches a part of cuDNN, and captures its name. */
  readonly cudnnPart: RegExp;
  /** The end of the names of NVIDIA's wheels. */
  readonly wheelTag: RegExp;
  /** Where libraries lie in one of a wheel's folders under `nvidia`, and in a toolkit or a conda environment. */
  readonly wheelFolders: readonly string[];
  readonly toolkitFolders: readonly string[];
  /** The rest are patterns, in which a `*` matches within one name. These are from a Python's prefix. */
  readonly sites: readonly string[];
  /** These are from the system's root. */
  readonly toolkits: readonly string[];
  readonly systemFolders: readonly string[];
  /** The variable that lists folders for the loader. */
  readonly loaderVariable: string;
  /** Where programs keep their data, from the user's home. */
  readonly dataFolder: string;
}

const linux = (machine: string, targets: readonly string[]): Platform => ({
  majors: [13, 12],
  driver: 'libcuda.so.1',
  // Those of WSL, Kubernetes, NixOS and Jetson.
  driverFolders: [
    ...['/usr/lib/wsl/lib', '/usr/local/nvidia/lib64', '/run/opengl-driver/lib'],
    ...['nvidia', 'tegra'].map((folder) => `/usr/lib/${machine}-linux-gnu/${folder}`),
  ],
  fileOf: (library, cuda) => `lib${library}.so.${library === 'nccl' ? 2 : library.startsWith('cudnn') ? 9 : cuda}`,
  builtins: /^libnvrtc-builtins\.so\.(\d+)\.(\d+)/,
  cudnnPart: /^libcudnn_(\w+)\.so\.9$/,
  wheelTag: new RegExp(`_${machine}\\.whl$`),
  wheelFolders: ['lib'],
  toolkitFolders: ['lib64', 'lib', ...targets.map((target) => `targets/${target}-linux/lib`)],
  sites: ['lib', 'lib64'].flatMap((lib) => [`${lib}/python3*/site-packages`, `${lib}/python3*/dist-packages`]),
  toolkits: ['usr/local/cuda', 'usr/local/cuda-*', 'opt/cuda'],
  systemFolders: [`usr/lib/${machine}-linux-gnu`, 'usr/lib64', 'usr/lib', 'usr/local/lib'],
  loaderVariable: 'LD_LIBRARY_PATH',
  dataFolder: '.local/share',
});

export const PLATFORMS: Readonly<Record<PlatformName, Platform>> = {
  'linux-x64': linux('x86_64', ['x86_64']),
  'linux-arm64': linux('aarch64', ['sbsa', 'aarch64']),
  'win32-x64': {
    // cudnn-frontend takes no other there.
    majors: [13],
    driver: 'nvcuda.dll',
    driverFolders: [],
    fileOf: (library, cuda) =>
      `${library}64_${library.startsWith('cudnn') ? 9 : cuda}${library === 'nvrtc' ? '0_0' : ''}.dll`,
    builtins: /^nvrtc-builtins64_(\d\d)(\d+)\.dll$/,
    cudnnPart: /^cudnn_(\w+)64_9\.dll$/,
    wheelTag: /-win_amd64\.whl$/,
    wheelFolders: ['bin/x86_64', 'bin'],
    toolkitFolders: ['bin/x64', 'bin', 'Library/bin/x64', 'Library/bin'],
    // PATH names a virtual environment's Scripts, but another Python's own folder.
    sites: ['Lib/site-packages', 'Python3*/Lib/site-packages'],
    toolkits: ['Program Files/NVIDIA GPU Computing Toolkit/CUDA/v*'],
    systemFolders: ['Program Files/NVIDIA/CUDNN/v9*/bin/13*/x64', 'Program Files/NVIDIA/CUDNN/v9*/bin/13*'],
    loaderVariable: 'PATH',
    dataFolder: 'AppData/Local',
  },
};

export const platformName = (): string => `${process.platform}-${process.arch}`;

/** This machine's. One that has no addons is given Linux's, which nothing will open. */
export const platform = (): Platform => PLATFORMS[platformName() as PlatformName] ?? PLATFORMS['linux-x64'];
