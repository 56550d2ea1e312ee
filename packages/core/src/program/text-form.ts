import { inflate } from '../graph.js';
import { printGraph } from '../text-form.js';
import type { Program, ProgramBuffer } from './format.js';
import type { GeneralProgram } from './general.js';

function printBuffer({ bytes, place }: ProgramBuffer): string {
  return `${bytes} bytes, ${place.kind === 'arena' ? `arena at ${place.offset}` : `${place.kind} ${place.index}`}`;
}

const generalBuffersOf = ({ outerBytes, inputCount, blocks }: GeneralProgram): string[] => [
  ...outerBytes.map((bytes, id) => `${bytes} bytes, ${id < inputCount ? `input ${id}` : `output ${id - inputCount}`}`),
  ...blocks.map(({ bytes }) => `${bytes} bytes, arena`),
];

const listed = (buffers: readonly number[]): string => buffers.map((id) => `b${id}`).join(', ');

/** A line for each buffer, and then each step with its body. */
export function printProgram(program: Program | GeneralProgram): string {
  const buffers = 'env' in program ? generalBuffersOf(program) : program.buffers.map(printBuffer);
  const steps = program.steps.map(({ body, inputs, outputs, stream }, i) => {
    const heading = `step ${i}${stream > 0 ? ` on stream ${stream}` : ''}: ${listed(inputs)} -> ${listed(outputs)}`;
    return `${heading}\n${printGraph(inflate(body)).replace(/^/gm, '  ')}`;
  });
  return [...buffers.map((text, id) => `b${id}: ${text}`), ...steps].join('\n');
}
