import { expect, it } from 'vitest';
import { rendezvousOf } from './rendezvous.js';

const TORCHRUN = {
  RANK: '5',
  LOCAL_RANK: '1',
  WORLD_SIZE: '8',
  LOCAL_WORLD_SIZE: '4',
  MASTER_ADDR: 'first.example',
  MASTER_PORT: '29400',
  TORCHELASTIC_RUN_ID: 'none',
};

it.each([
  [{}, {}, { rank: 0, size: 1, address: '127.0.0.1', port: 29500, timeoutMs: 600_000 }],
  [{}, { RANK: ' 1 ', WORLD_SIZE: '2', MASTER_ADDR: '' }, { rank: 1, localRank: 1, address: '127.0.0.1' }],
  [{}, TORCHRUN, { rank: 5, localRank: 1, size: 8, address: 'first.example', port: 29401, job: 'none' }],
  [{}, { ...TORCHRUN, LOCAL_WORLD_SIZE: '8' }, { address: '127.0.0.1' }],
  [{}, { ...TORCHRUN, TORCHELASTIC_RUN_ID: undefined, MASTER_ADDR: '[::1]' }, { address: '::1', port: 29400 }],
  [
    { rank: 0, size: 2, address: 'second.example', port: 7 },
    TORCHRUN,
    { rank: 0, size: 2, address: 'second.example', port: 7 },
  ],
])('reads options and variables (%#)', (options, variables, expected) => {
  expect(rendezvousOf(options, variables)).toMatchObject(expected);
});

it.each([
  [{}, { WORLD_SIZE: '2' }, 'there are 2 ranks, but RANK does not say'],
  [{}, { RANK: '1' }, 'WORLD_SIZE does not say how many'],
  [{}, { RANK: '2', WORLD_SIZE: '2' }, 'RANK must be a whole number, from 0 to 1, not 2'],
  [{}, { WORLD_SIZE: 'two' }, "WORLD_SIZE must be a whole number, from 1 to 65536, not 'two'"],
  [{ timeoutMs: 0 }, {}, 'timeoutMs must be'],
  [{ worldSize: 2 }, {}, "there is no option 'worldSize'"],
])('rejects what cannot be right (%#)', (options, variables, message) => {
  expect(() => rendezvousOf(options, variables)).toThrow(message);
});
