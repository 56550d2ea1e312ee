// Where the rows of a matvec's matrix lie.

import { behindReshapes, dim, type OpOf, type Value } from '@sinter/core';
import type { Emitter } from './emitter.js';
import { type Index, scaled, shifted, weighted } from './indices.js';
import { gatherPositions, viewPositions } from './views.js';

function chosenPart(emitter: Emitter, { axis }: OpOf<'concat'>, matrix: Value, position: Index): string[] {
  const { indices, writer } = emitter;
  const { dims } = matrix;
  const inner = dim.product(dims.slice(axis + 1));
  const [before, at, after] = indices.coordinates(position, [dim.product(dims.slice(0, axis)), dims[axis], inner]);
  let end = dims[axis];
  return matrix.inputs.reduceRight<string[]>((later, part) => {
    const [length, limit] = [part.dims[axis], end];
    end = dim.sub(end, length);
    const last = dim.sub(length, 1);
    const wanted = indices.code(shifted(at, dim.sub(0, end)));
    const own = indices.declare(`minimum<Int>(maximum<Int>(${wanted}, 0), ${writer.size(last)})`, 0, last);
    const pointers = rowPointers(emitter, part, weighted([before, own, after], [dim.mul(length, inner), inner, 1]));
    const isHere = `${indices.code(at)} < ${writer.size(limit)}`;
    return pointers.map((pointer, i) => (later[i] ? `(${isHere} ? ${pointer} : ${later[i]})` : pointer));
  }, []);
}

/** Code for the addresses of the row that starts at `position`: its elements, then any scales and zero points. */
export function rowPointers(emitter: Emitter, matrix: Value, position: Index): string[] {
  const { op, inputs, dims } = matrix;
  const { indices } = emitter;
  const pointerTo = (source: Value, at: Index): string =>
    `(${emitter.pointerTo(behindReshapes(source))} + (${indices.code(at)}))`;
  switch (op.kind) {
    case 'dequantize': {
      const [row] = indices.divide(position, dims[dims.length - 1]);
      return inputs.map((part) => pointerTo(part, scaled(row, part.dims[part.rank - 1])));
    }
    case 'reshape':
    case 'slice':
      return rowPointers(emitter, inputs[0], viewPositions(emitter, op, matrix, [position])[0]);
    case 'gather':
      return rowPointers(emitter, inputs[0], gatherPositions(emitter, op, matrix, [position])[0]);
    case 'concat':
      return chosenPart(emitter, op, matrix, position);
    default:
      return [pointerTo(matrix, position)];
  }
}
