// The known faults of NVIDIA's libraries, and what is done about each.

import { type ContractionOp, isHalf, type Value } from '@sinter/core';
import type { Versions } from './libraries.js';

export interface Erratum {
  readonly library: 'cudnn' | 'cublasLt';
  /** Each range runs from the first bad version to the first sound one. */
  readonly versions: readonly (readonly [number, number])[];
  /** Compute capabilities, likewise. Without it, all. */
  readonly cards?: readonly [number, number];
  /** It follows the library's name and version. */
  readonly problem: string;
  /** cuDNN's engines that are never used, and those that are not used under `deterministic`. */
  readonly barredEngines?: readonly number[];
  readonly nondeterministicEngines?: readonly number[];
  /** cuBLASLt's algorithms that are never used. */
  readonly barredAlgorithms?: readonly number[];
  /** The convolutions to warn of, where no engine can be named. */
  suspects?(convolution: Value): boolean;
}

const ERRATA: readonly Erratum[] = [
  // PyTorch's issues 163539 and 167024.
  {
    library: 'cudnn',
    versions: [[90800, 91500]],
    problem: 'may miscompute 3D convolutions in 16 bits',
    suspects: ({ rank, inputs }) => rank === 5 && isHalf(inputs[0].dtype),
  },
  {
    library: 'cudnn',
    versions: [[91002, 91600]],
    problem: 'may miscompute 3D convolutions in tf32',
    suspects: ({ rank, inputs, op }) => rank === 5 && !isHalf(inputs[0].dtype) && (op as ContractionOp).math === 'tf32',
  },
  // PyTorch's issue 188288.
  {
    library: 'cudnn',
    versions: [[92301, 92400]],
    cards: [86, 87],
    problem: 'has an engine that is not deterministic on this card, which `deterministic` leaves out',
    nondeterministicEngines: [5],
  },
  // PyTorch's pull request 191701.
  {
    library: 'cublasLt',
    versions: [[130500, 130601]],
    cards: [120, 130],
    problem: "makes two of cuDNN's engines read out of bounds on this card, so they are left out",
    barredEngines: [58, 63],
  },
  // PyTorch's pull request 179758. The fixes are patches, which the next minor releases lacked.
  {
    library: 'cublasLt',
    versions: [
      [120800, 120902],
      [130000, 130101],
      [130200, 130400],
    ],
    cards: [100, 120],
    problem: 'has a fast algorithm that can be wrong on this card, so it is left out',
    barredAlgorithms: [66],
  },
];

const isWithin = (number: number, [first, end]: readonly [number, number]): boolean => number >= first && number < end;

export const errataFor = (architecture: number, versions: Versions): Erratum[] =>
  ERRATA.filter(
    ({ library, cards, versions: ranges }) =>
      (!cards || isWithin(architecture, cards)) && ranges.some((range) => isWithin(versions[library] ?? 0, range)),
  );
