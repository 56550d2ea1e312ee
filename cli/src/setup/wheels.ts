// NVIDIA's own wheels, pinned to versions with no known fault (see cuda's errata.ts).
// Each is checked against its hash, so it does not matter which index serves it.

import type { CudaMajor } from '@sinter/cuda';
import type { Platform } from '@sinter/native';

export interface Wheel {
  readonly file: string;
  readonly bytes: number;
  readonly sha256: string;
}

const WHEELS: readonly Wheel[] = [
  {
    file: 'nvidia_cuda_runtime-13.0.96-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl',
    bytes: 2_243_632,
    sha256: '7f82250d7782aa23b6cfe765ecc7db554bd3c2870c43f3d1821f1d18aebf0548',
  },
  {
    file: 'nvidia_cuda_nvrtc-13.0.88-py3-none-manylinux2010_x86_64.manylinux_2_12_x86_64.whl',
    bytes: 90_215_200,
    sha256: 'ad9b6d2ead2435f11cbb6868809d2adeeee302e9bb94bcf0539c7a40d80e8575',
  },
  {
    file: 'nvidia_cublas-13.1.1.3-py3-none-manylinux_2_27_x86_64.whl',
    bytes: 423_138_758,
    sha256: '37936a16db8fe4ac1f065c2139360608a543a09275cb1a1af612e08cfa065436',
  },
  {
    file: 'nvidia_cudnn_cu13-9.19.0.56-py3-none-manylinux_2_27_x86_64.whl',
    bytes: 366_066_321,
    sha256: 'd20e1734305e9d68889a96e3f35094d733ff1f83932ebe462753973e53a572bf',
  },
  {
    file: 'nvidia_nccl_cu13-2.28.9-py3-none-manylinux_2_18_x86_64.whl',
    bytes: 196_493_177,
    sha256: 'e4553a30f34195f3fa1da02a6da3d6337d28f2003943aa0a3d247bbc25fefc42',
  },
  {
    file: 'nvidia_cuda_runtime-13.0.96-py3-none-manylinux2014_aarch64.manylinux_2_17_aarch64.whl',
    bytes: 2_261_060,
    sha256: 'ef9bcbe90493a2b9d810e43d249adb3d02e98dd30200d86607d8d02687c43f55',
  },
  {
    file: 'nvidia_cuda_nvrtc-13.0.88-py3-none-manylinux2014_aarch64.manylinux_2_17_aarch64.whl',
    bytes: 43_015_449,
    sha256: 'd27f20a0ca67a4bb34268a5e951033496c5b74870b868bacd046b1b8e0c3267b',
  },
  {
    file: 'nvidia_cublas-13.1.1.3-py3-none-manylinux_2_27_aarch64.whl',
    bytes: 542_848_918,
    sha256: 'b7a210458267ac818974c53038fbec2e969d5c99f305ab15c72522fa9f001dd5',
  },
  {
    file: 'nvidia_cudnn_cu13-9.19.0.56-py3-none-manylinux_2_27_aarch64.whl',
    bytes: 433_781_201,
    sha256: '6ed29ffaee1176c612daf442e4dd6cfeb6a0caa43ddcbeb59da94953030b1be4',
  },
  {
    file: 'nvidia_nccl_cu13-2.28.9-py3-none-manylinux_2_18_aarch64.whl',
    bytes: 196_561_677,
    sha256: '01c873ba1626b54caa12272ed228dc5b2781545e0ae8ba3f432a8ef1c6d78643',
  },
  {
    file: 'nvidia_cuda_runtime-13.0.96-py3-none-win_amd64.whl',
    bytes: 2_927_037,
    sha256: 'f79298c8a098cec150a597c8eba58ecdab96e3bdc4b9bc4f9983635031740492',
  },
  {
    file: 'nvidia_cuda_nvrtc-13.0.88-py3-none-win_amd64.whl',
    bytes: 76_807_835,
    sha256: '6bcd4e7f8e205cbe644f5a98f2f799bef9556fefc89dd786e79a16312ce49872',
  },
  {
    file: 'nvidia_cublas-13.1.1.3-py3-none-win_amd64.whl',
    bytes: 404_358_158,
    sha256: 'b6cdce694e47ff6aadf0a69df1cab6628d696f5ff56e8d16af50309d855fa20f',
  },
  {
    file: 'nvidia_cudnn_cu13-9.19.0.56-py3-none-win_amd64.whl',
    bytes: 350_547_366,
    sha256: '40d8c375005bcb01495f8edf375230b203a411a0c05fb6dc92a3781edcb23eac',
  },
  {
    file: 'nvidia_cuda_runtime_cu12-12.9.79-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl',
    bytes: 3_493_179,
    sha256: '25bba2dfb01d48a9b59ca474a1ac43c6ebf7011f1b0b8cc44f54eb6ac48a96c3',
  },
  {
    file: 'nvidia_cuda_nvrtc_cu12-12.9.86-py3-none-manylinux2010_x86_64.manylinux_2_12_x86_64.whl',
    bytes: 89_568_129,
    sha256: '210cf05005a447e29214e9ce50851e83fc5f4358df8b453155d5e1918094dcb4',
  },
  {
    file: 'nvidia_cublas_cu12-12.9.2.10-py3-none-manylinux_2_27_x86_64.whl',
    bytes: 581_240_110,
    sha256: 'e4f53a8ca8c5d6e8c492d0d0a3d565ecb59a751b19cfdaa4f6da0ab2104c1702',
  },
  {
    file: 'nvidia_cudnn_cu12-9.19.0.56-py3-none-manylinux_2_27_x86_64.whl',
    bytes: 657_906_812,
    sha256: 'ac6ad90a075bb33a94f2b4cf4622eac13dd4dc65cf6dd9c7572a318516a36625',
  },
  {
    file: 'nvidia_nccl_cu12-2.28.9-py3-none-manylinux_2_18_x86_64.whl',
    bytes: 296_782_137,
    sha256: '485776daa8447da5da39681af455aa3b2c2586ddcf4af8772495e7c532c7e5ab',
  },
  {
    file: 'nvidia_cuda_runtime_cu12-12.9.79-py3-none-manylinux2014_aarch64.manylinux_2_17_aarch64.whl',
    bytes: 3_515_012,
    sha256: '83469a846206f2a733db0c42e223589ab62fd2fabac4432d2f8802de4bded0a4',
  },
  {
    file: 'nvidia_cuda_nvrtc_cu12-12.9.86-py3-none-manylinux2014_aarch64.manylinux_2_17_aarch64.whl',
    bytes: 44_528_905,
    sha256: '096d4de6bda726415dfaf3198d4f5c522b8e70139c97feef5cd2ca6d4cd9cead',
  },
  {
    file: 'nvidia_cublas_cu12-12.9.2.10-py3-none-manylinux_2_27_aarch64.whl',
    bytes: 575_012_079,
    sha256: '5572131a59c3eebeeb1c4c8144f772d49372c20124916e072a0e3fc30df421d5',
  },
  {
    file: 'nvidia_cudnn_cu12-9.19.0.56-py3-none-manylinux_2_27_aarch64.whl',
    bytes: 656_910_700,
    sha256: '08caaf27fe556aca82a3ee3b5aa49a77e7de0cfcb7ff4e5c29da426387a8267e',
  },
  {
    file: 'nvidia_nccl_cu12-2.28.9-py3-none-manylinux_2_18_aarch64.whl',
    bytes: 296_766_525,
    sha256: '50a36e01c4a090b9f9c47d92cec54964de6b9fcb3362d0e19b8ffc6323c21b60',
  },
];

/** For each major version of CUDA, the wheels that run on a platform. Those for CUDA 13 need not say so in their names. */
export function wheelsFor({ wheelTag }: Platform): Readonly<Record<CudaMajor, readonly Wheel[]>> {
  const wheels = WHEELS.filter(({ file }) => wheelTag.test(file));
  const isFor12 = ({ file }: Wheel): boolean => file.includes('_cu12-');
  return { 12: wheels.filter(isFor12), 13: wheels.filter((wheel) => !isFor12(wheel)) };
}

/** As an index spells it, such as `nvidia-cudnn-cu13`. */
export const projectOf = ({ file }: Wheel): string => file.split('-')[0].replaceAll('_', '-');

export const versionOf = ({ file }: Wheel): string => file.split('-')[1];
