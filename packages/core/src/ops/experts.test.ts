import { expect, it } from 'vitest';
import * as s from '../index.js';

const [EXPERTS, WIDTH] = [32, 4096];

/** The MiB of arena for a layer of 4-bit experts, which would take 2 GiB in 16 bits. */
function arenaFor(tokens) {
  const parameters = [];
  const given = (shape, dtype, role) => parameters[parameters.push(s.parameter({ shape, dtype }, role)) - 1];
  const layer = () => {
    const packed = given([EXPERTS, WIDTH, WIDTH / 2], 'uint8', 'weight');
    const scales = given([EXPERTS, WIDTH, WIDTH / 32], 'float16', 'weight');
    return { weights: s.dequantizeBlocks({ packed, scales, bits: 4, blockSize: 32 }) };
  };
  const scores = given([tokens, EXPERTS], 'float32');
  const experts = { up: [layer()], activate: ([x]) => s.silu(x), down: layer() };
  const y = s.mixExperts(given([tokens, WIDTH], 'float16'), s.chooseExperts(scores, scores, 4), experts);
  const { prepare, main } = s.complete(s.compileGraph({ parameters, outputs: [y] }, 'tf32'));
  expect(prepare).toBeUndefined();
  return main.program.arenaBytes / 2 ** 20;
}

it('unpacks a bounded share of the experts at a time, however many tokens there are', () => {
  // The unpacked weights take 128 MiB, and a token's four routes take a few rows of 8 KiB each.
  for (const tokens of [17, 2048]) expect(arenaFor(tokens)).toBeLessThan(132 + tokens / 8);
});

it('unpacks nothing for few tokens', () => {
  for (const tokens of [1, 16]) expect(arenaFor(tokens)).toBeLessThan(2);
});
