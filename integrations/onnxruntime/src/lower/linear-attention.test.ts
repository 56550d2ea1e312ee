import { describe, expect, it } from 'vitest';
import { explain } from '../index.js';
import { fixed, noise, single } from '../testing/models.js';
import { expectOpParity, expectPrograms, runOp } from '../testing/sessions.js';

const OUTPUTS = { outputs: ['y', 'state'] };
const lengthOpen = (names) => ({
  ...OUTPUTS,
  declare: (name, { dims }) => (names[name] ? dims.with(names[name], 'length') : dims),
});

describe('LinearAttention', () => {
  const OP = 'LinearAttention@com.microsoft';

  function nodeOf({
    length = 5,
    queryHeads = 2,
    keyHeads = 2,
    decays = 1,
    rates = 2,
    past = true,
    type,
    ...attributes
  }) {
    const perToken = (width, range) => noise([3, length, width], { ...range, type });
    const operands = [
      perToken(queryHeads * 8),
      perToken(keyHeads * 8, { low: -0.4, high: 0.4 }),
      perToken(2 * 6),
      past && noise([3, 2, 8, 6], { type }),
      perToken(2 * decays, { low: -1, high: 0 }),
      perToken(rates, { low: 0, high: 1 }),
    ];
    return [OP, operands, { q_num_heads: queryHeads, kv_num_heads: 2, ...attributes }];
  }

  it.for([
    {},
    { update_rule: 'linear', past: false },
    { update_rule: 'gated', decays: 8, scale: 0.3 },
    { update_rule: 'delta', rates: 1, chunk_size: 2 },
    { queryHeads: 4, length: 1 },
    { queryHeads: 1, keyHeads: 1, decays: 8 },
    { length: 0 },
    { type: 'float16' },
  ])('matches with %j', (form) => expectOpParity(...nodeOf(form), OUTPUTS));

  it('has one program of a few steps for a token and for prompts of any length', async () => {
    const options = lengthOpen({ x0: 1, x1: 1, x2: 1, x4: 1, x5: 1 });
    const runs = [7, 1, 300].map((length) => single(...nodeOf({ length }), options));
    const session = await expectPrograms(
      1,
      runs[0].model,
      runs.map(({ feeds }) => feeds),
    );
    expect(explain(session).steps.length).toBeLessThanOrEqual(3);
  });

  it('says what is missing or does not fit', async () => {
    const [, operands, attributes] = nodeOf({});
    const failure = (changed) => expect(runOp(OP, changed, attributes, OUTPUTS)).rejects;
    await failure(operands.slice(0, 5)).toThrow(/'gated_delta' needs the input beta/);
    await failure(operands.with(4, noise([3, 5, 6]))).toThrow(/operand 5 must be \[3, ?5, ?2, ?8\]/);
    await failure(operands.with(1, noise([3, 5, 24]))).toThrow(/3 key heads cannot share 2 states/);
  });
});

describe('CausalConvWithState', () => {
  const OP = 'CausalConvWithState@com.microsoft';
  const weights = (taps, type) => [fixed(noise([6, 1, taps], { type })), fixed(noise([6], { type }))];
  const half = { type: 'float16' };

  it.for([
    ['a prompt', [noise([2, 6, 9]), fixed(noise([6, 1, 4]))], {}],
    ['a token', [noise([2, 6, 1]), ...weights(4), noise([2, 6, 3])], { activation: 'silu' }],
    ['one tap', [noise([2, 6, 5]), ...weights(1)], { activation: 'swish' }],
    ['many taps', [noise([2, 6, 5]), ...weights(20), noise([2, 6, 38])], { dilation: 2 }],
    [
      'channels on the last axes',
      [noise([2, 5, 3, 2]), ...weights(3), noise([2, 4, 3, 2])],
      { channels_last: 1, dilation: 2 },
    ],
    ['float16', [noise([2, 6, 5], half), ...weights(4, 'float16'), noise([2, 6, 3], half)], { activation: 'silu' }],
  ])('matches for %s', ([, operands, attributes]) => expectOpParity(OP, operands, attributes, OUTPUTS));

  it('has one program for inputs that are shorter and longer than the state', () => {
    const runs = [7, 1, 2, 40].map((length) =>
      single(OP, [noise([1, 6, length]), ...weights(4), noise([1, 6, 3])], {}, lengthOpen({ x0: 2 })),
    );
    return expectPrograms(
      1,
      runs[0].model,
      runs.map(({ feeds }) => feeds),
    );
  });

  it('rejects a state of another length', () =>
    expect(runOp(OP, [noise([1, 6, 5]), ...weights(4), noise([1, 6, 2])], {}, OUTPUTS)).rejects.toThrow(
      /the state must be \[1, ?6, ?3\]/,
    ));
});
