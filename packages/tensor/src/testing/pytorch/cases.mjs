// Every op of the tensor API, and the same in PyTorch. A case is the op, its arguments, and a Python expression in
// which a, b, c … are the tensors among them, in order. After a change, run make-fixtures.mjs.
//
// A case may end in options. `orders` is how many derivatives are compared, 2 by default. `gives` is the dtype of the
// float results where that is not the inputs', or 'wide' for at least float32; a list has one for each result.

import { below, flags, given, natural, positive, share, signed, small, wide, x } from './inputs.mjs';

const ONCE = { orders: 1 };
const LOSS = { gives: 'wide' };
const LAST = { layout: 'channels-last' };
const INF = Number.POSITIVE_INFINITY;
const int32 = (numbers) => given(numbers, 'int32');
const pairs = (...counts) => counts.flatMap((count, i) => (i % 2 === 0 ? [[count, counts[i + 1]]] : []));

/** Ops that have one name in both, on the same arguments. */
const same = (names, ...args) =>
  names.split(' ').map((name) => [name, args, `torch.${name}(${'abc'.slice(0, args.length).split('')})`]);

const COMPARISONS = { equal: 'eq', notEqual: 'ne', less: 'lt', lessEqual: 'le', greater: 'gt', greaterEqual: 'ge' };

const CREATION = [
  ['tensor', [[[1.5], [-2]]], 'torch.tensor([[1.5], [-2]])'],
  ['zeros', [[2, 3]], 'torch.zeros(2, 3)'],
  ['ones', [[3], 'int64'], 'torch.ones(3).long()'],
  ['full', [[2, 1], 2.5], 'torch.full((2, 1), 2.5)'],
  ['zerosLike', [x(2, 3)], 'torch.zeros_like(a)'],
  ['onesLike', [natural(2, 3)], 'torch.ones_like(a)'],
  ['arange', [5], 'torch.arange(5)'],
  ['arange', [7, -2, { step: -3, dtype: 'int64' }], 'torch.arange(7, -2, -3)'],
  ['arange', [0.5, 2, { step: 0.4 }], 'torch.arange(0.5, 2, 0.4)'],
  ['linspace', [-1, 2, 7], 'torch.linspace(-1, 2, 7)'],
  ['linspace', [3, 4, 1], 'torch.linspace(3, 4, 1)'],
  ['eye', [3], 'torch.eye(3)'],
];

const ELEMENTWISE = [
  ...same('add sub mul div maximum minimum atan2', x(2, 1, 3), x(4, 1)),
  ...same('neg abs square exp expm1 sin cos atan sinh cosh erf floor ceil round trunc sign reciprocal', x(7)),
  ...same('sqrt rsqrt log log1p', positive(7)),
  ...same('tan asin acos', small(7)),
  ...same('maximum minimum', given([1, 2, 3]), given([1, 3, 2])),
  ...same('abs sign', given([0, -1, 2])),
  ...same('round', given([0.5, 1.5, 2.5, -0.5])),
  ...same('add mul maximum minimum remainder', natural(2, 3), natural(3)),
  ...same('sub remainder', signed(2, 4), signed(4)),
  ...same('neg abs sign square', signed(8)),
  ...same('sign', natural(3)),
  ...same('remainder', wide(8), given([1.5, -1.5, 2, -2, 0.75, 3, -3, 1])),
  ...same('pow', positive(2, 3), x(3)),
  ['pow', [given([0, 0, 2, 0]), given([0, 2, 0, 1])], 'a ** b', ONCE],
  ['pow', [x(5), 3], 'a ** 3'],
  ['pow', [2, x(5)], '2 ** a'],
  ['pow', [natural(4), 2], 'a ** 2'],
  ['sub', [0.1, x(4)], '0.1 - a'],
  ['div', [x(4), 100000], 'a / 100000'],
  ['floorDiv', [signed(8), signed(8)], 'a // b'],
  ['floorDiv', [wide(8), 2], 'a.detach() // 2'],
  ...Object.entries(COMPARISONS).flatMap(([op, name]) => [
    [op, [given([1, 2, 3, Number.NaN]), 2], `a.${name}(2)`],
    [op, [natural(3, 4), natural(4)], `a.${name}(b)`],
  ]),
  ['logicalAnd', [flags(2, 5), flags(5)], 'a & b'],
  ['logicalOr', [flags(2, 5), flags(5)], 'a | b'],
  ['logicalNot', [flags(5)], '~a'],
  ['isNan', [given([1, INF, Number.NaN])], 'a.isnan()'],
  ['isFinite', [given([1, INF, -INF, Number.NaN])], 'a.isfinite()'],
  ['isFinite', [natural(2)], 'a.isfinite()'],
  ['clamp', [given([-2, -1, 0, 1, 2]), -1, 1], 'a.clamp(-1, 1)'],
  ['clamp', [x(4, 3), x(3), x(4, 1)], 'a.clamp(b, c)'],
  ['clamp', [natural(7), 2, 5], 'a.clamp(2, 5)'],
  ['where', [flags(2, 3), x(3), x(2, 1)], 'torch.where(a, b, c)'],
  ['where', [flags(5), 1, natural(5)], 'torch.where(a, 1, b)'],
  ['cast', [x(5), 'float32'], 'a', { gives: 'float32' }],
  ['cast', [wide(9), 'int8'], 'a.long()'],
  ['cast', [given([0, 0.5, -1]), 'bool'], 'a.bool()'],
  ['stopGradient', [x(3)], 'a.detach()'],
];

const ACTIVATIONS = [
  ...same('relu sigmoid tanh', wide(12)),
  ...same('relu', given([-1, 0, 1])),
  ...same('relu', signed(8)),
  ['relu6', [given([-1, 0, 3, 6, 7])], 'F.relu6(a)'],
  ['leakyRelu', [given([-2, 0, 1]), 0.25], 'F.leaky_relu(a, 0.25)'],
  ['elu', [given([-2, 0, 1, 128]), 1.5], 'F.elu(a, 1.5)', ONCE],
  ['silu', [wide(12)], 'F.silu(a)'],
  ['silu', [given([-1024, 0, 1024])], 'F.silu(a)', ONCE],
  ['hardSwish', [wide(12)], 'F.hardswish(a)'],
  ['softplus', [given([-1024, -3, 0, 3, 1024])], 'F.softplus(a)'],
  ['gelu', [wide(12)], 'F.gelu(a)'],
  ['gelu', [x(12), { approximate: 'tanh' }], "F.gelu(a, approximate='tanh')"],
  ['gelu', [given([-1024, 1024]), { approximate: 'tanh' }], "F.gelu(a, approximate='tanh')", ONCE],
  ['softmax', [x(3, 40)], 'a.softmax(-1)'],
  ['softmax', [x(2, 4, 3), 1], 'a.softmax(1)'],
  ['softmax', [given([1024, 1024, -INF])], 'a.softmax(0)', ONCE],
  ['logSoftmax', [wide(3, 40)], 'a.log_softmax(-1)'],
  ['logSoftmax', [given([[1024], [0]]), 0], 'a.log_softmax(0)'],
];

const SHAPES = [
  ['reshape', [x(2, 6), [3, -1]], 'a.reshape(3, -1)'],
  ['transpose', [x(2, 3, 4), [1, -1, 0]], 'a.permute(1, 2, 0)'],
  ['transpose', [natural(2, 3)], 'a.T'],
  ['flatten', [x(2, 3, 2, 2), 1, 2], 'a.flatten(1, 2)'],
  ['flatten', [x()], 'a.flatten()'],
  ['squeeze', [x(1, 3, 1), -1], 'a.squeeze(-1)'],
  ['squeeze', [x(1, 3, 1)], 'a.squeeze()'],
  ['unsqueeze', [x(2, 3), -2], 'a.unsqueeze(-2)'],
  ['broadcastTo', [x(3, 1), [2, 3, 4]], 'a.expand(2, 3, 4)'],
  ['tile', [x(2, 3), [2, 3]], 'a.tile(2, 3)'],
  ['flip', [x(2, 3, 2), [0, -1]], 'a.flip(0, -1)'],
  ['concat', [[x(2, 1), x(2, 0), x(2, 3)], -1], 'torch.cat(inputs, -1)'],
  ['concat', [Array.from({ length: 18 }, () => x(1))], 'torch.cat(inputs)', ONCE],
  ['stack', [[x(2, 3), x(2, 3)], 1], 'torch.stack(inputs, 1)'],
  ['split', [x(2, 7), 3, 1], 'a.split(3, 1)'],
  ['split', [x(5, 2), [1, 0, 4]], 'a.split([1, 0, 4])'],
  ['split', [natural(5), 2], 'a.split(2)'],
  ['unstack', [x(2, 3), -1], 'a.unbind(-1)'],
  ['slice', [x(5, 2), 0, 1, -1], 'a[1:-1]'],
  ['slice', [x(2, 9), 1, 1, 99, 3], 'a[:, 1::3]'],
  ['slice', [x(2, 3), 1, 2, 1], 'a[:, 2:1]'],
  ['pad', [x(2, 3), pairs(1, 0, 2, 1), 0.5], 'F.pad(a, (2, 1, 1, 0), value=0.5)'],
  ['tril', [x(2, 3, 4), 1], 'a.tril(1)'],
  ['triu', [x(4, 3), -1], 'a.triu(-1)'],
  ['triu', [flags(3, 3)], 'a.triu()'],
];

const INDEXING = [
  ['take', [x(2, 4, 3), below(4, [3, 2], 'int64'), 1], 'a[:, b]'],
  ['take', [x(4), [-1, 0, 3]], 'a[[-1, 0, 3]]'],
  ['take', [natural(4, 2), int32(2)], 'a[b]'],
  ['gather', [x(3, 4), below(4, [2, 5]), 1], 'a.gather(1, b)'],
  ['scatter', [x(3, 2), int32([[2, 0]]), x(1, 2)], 'a.scatter(0, b, c)'],
  ['scatter', [x(2, 3), int32([[2], [0]]), 5, 1], 'a.scatter(1, b, 5)'],
  ['scatterAdd', [x(2, 3), below(3, [2, 5]), x(2, 5), 1], 'a.scatter_add(1, b, c)'],
  ['scatterAdd', [natural(3), below(3, [7], 'int64'), natural(7)], 'a.scatter_add(0, b, c)'],
  ['oneHot', [below(4, [3]), 4], 'F.one_hot(a, 4).double()'],
  ['embedding', [below(5, [3, 4]), x(5, 8)], 'F.embedding(a, b)'],
  ['embedding', [below(3, [6], 'int64'), x(3, 2), { paddingIndex: -2 }], 'F.embedding(a, b, -2)', ONCE],
  ['sort', [x(3, 5)], 'a.sort().values'],
  ['sort', [x(4, 2), { axis: 0, descending: true }], 'a.sort(0, True).values'],
  ['argsort', [natural(2, 12)], 'a.argsort(stable=True)'],
  ['argsort', [given([1, Number.NaN, 3, 1]), { descending: true }], 'a.argsort(stable=True, descending=True)'],
  ['topk', [x(2, 6), 3], 'a.topk(3)'],
  ['topk', [x(4, 3), 1, { axis: 0 }], 'a.topk(1, 0)'],
];

const REDUCTIONS = [
  ['sum', [x(3, 4, 2), [0, -1], true], 'a.sum((0, -1), True)'],
  ['sum', [positive(5000)], 'a.sum()'],
  ['sum', [natural(90)], 'a.sum()'],
  ['sum', [flags(2, 7), 1], 'a.sum(1)'],
  ['sum', [x(0, 2), 0], 'a.sum(0)'],
  ['mean', [x(3, 4), 0], 'a.mean(0)'],
  ['prod', [x(3, 4), 1], 'a.prod(1)'],
  ['prod', [given(pairs(2, 3, 0, 3, 0, 0)), 1], 'a.prod(1)', ONCE],
  ['prod', [natural(5)], 'a.prod()'],
  ['max', [x(3, 4), 1], 'a.amax(1)'],
  ['max', [given([1, 3, 3])], 'a.amax()'],
  ['max', [natural(3, 4), 0], 'a.amax(0)'],
  ['min', [x(3, 4, 2), [0, 2], true], 'a.amin((0, 2), True)'],
  ['argmax', [x(3, 4), 1], 'a.argmax(1)'],
  ['argmin', [natural(3, 4)], 'a.argmin()'],
  ['any', [flags(6, 2), 1], 'a.any(1)'],
  ['all', [given(pairs(1, 2, 0, 2)), 1, true], 'a.all(1, True)'],
  ['logsumexp', [wide(3, 4, 2), [1, 2]], 'a.logsumexp((1, 2))'],
  ['logsumexp', [given(pairs(1024, 1024, -INF, -INF, INF, 0)), 1, true], 'a.logsumexp(1, True)', { orders: 0 }],
  ['variance', [x(3, 5), 1], 'a.var(1)'],
  ['variance', [x(3, 5), undefined, { correction: 0, keepDims: true }], 'a.var(correction=0, keepdim=True)'],
  ['std', [x(4, 3), 0], 'a.std(0)'],
  ['std', [given([2, 2, 2])], 'a.std()', ONCE],
  ['cumsum', [x(3, 5), 0], 'a.cumsum(0)'],
  ['cumsum', [natural(60), -1], 'a.cumsum(-1)'],
  ['cumprod', [x(2, 4), 1], 'a.cumprod(1)'],
  ['cumprod', [given([2, 3, 0, 4, 0, 5]), 0], 'a.cumprod(0)', ONCE],
];

const MATMULS = [
  ['matmul', [x(16, 24), x(24, 8)], 'a @ b'],
  ['matmul', [x(2, 1, 3, 4), x(3, 4, 5)], 'a @ b'],
  ['matmul', [x(3, 4), x(2, 4, 5)], 'a @ b'],
  ['matmul', [x(2, 4, 3), x(4, 5), { transposeA: true }], 'a.mT @ b'],
  ['matmul', [x(2, 3, 4), x(5, 4), { transposeB: true }], 'a @ b.mT'],
  ['matmul', [x(4, 3), x(5, 4), { transposeA: true, transposeB: true }], 'a.mT @ b.mT'],
  ['matmul', [x(4), x(2, 4, 3)], 'a @ b'],
  ['matmul', [x(3, 4), x(4)], 'a @ b'],
  ['matmul', [x(3, 0), x(0, 2)], 'a @ b'],
  ['matmul', [signed(16, 32), signed(32, 16)], 'a @ b'],
  ['matmul', [natural(3, 21), natural(21, 5)], 'a @ b'],
  ['linear', [x(2, 8, 16), x(24, 16), x(24)], 'F.linear(a, b, c)'],
  ['linear', [x(5), x(3, 5)], 'F.linear(a, b)'],
  ['einsum', ['bhqd,bhkd->bhqk', x(2, 2, 3, 4), x(2, 2, 5, 4)], "torch.einsum('bhqd,bhkd->bhqk', a, b)"],
  ['einsum', ['...ii->...i', x(2, 3, 3)], "torch.einsum('...ii->...i', a)"],
  ['einsum', ['ij,jk,k', x(2, 3), x(3, 4), x(4)], "torch.einsum('ij,jk,k', a, b, c)"],
];

const CONVOLUTIONS = [
  ['conv1d', [x(2, 3, 9), x(4, 3, 3), { bias: x(4), stride: 2, padding: 1 }], 'F.conv1d(a, b, c, 2, 1)'],
  ['conv1d', [x(1, 2, 6), x(2, 2, 4), { padding: 'same', flip: true }], 'F.conv1d(F.pad(a, (1, 2)), b.flip(2))'],
  ['conv2d', [x(2, 8, 5, 5), x(16, 8, 3, 3), { bias: x(16), padding: 1 }], 'F.conv2d(a, b, c, padding=1)'],
  ['conv2d', [x(2, 3, 9, 8), x(8, 3, 5, 5), { stride: 2, padding: 2 }], 'F.conv2d(a, b, None, 2, 2)'],
  ['conv2d', [x(2, 16, 4, 4), x(8, 16, 1, 1), { stride: 2 }], 'F.conv2d(a, b, None, 2)'],
  ['conv2d', [x(2, 8, 5, 5), x(8, 1, 3, 3), { groups: 8, padding: 1 }], 'F.conv2d(a, b, padding=1, groups=8)'],
  [
    'conv2d',
    [x(2, 4, 7, 6), x(6, 2, 3, 2), { stride: [2, 1], padding: pairs(1, 0, 2, 1), dilation: [1, 2], groups: 2 }],
    'F.conv2d(F.pad(a, (2, 1, 1, 0)), b, None, (2, 1), 0, (1, 2), 2)',
  ],
  [
    'conv2d',
    [x(2, 4, 5, 3), x(4, 2, 3, 3), { bias: x(4), flip: true, algorithm: 'heuristic', workspaceLimit: 0, ...LAST }],
    'last(F.conv2d(first(a), first(b).flip(2, 3), c))',
  ],
  ['conv2d', [x(0, 2, 3, 3), x(2, 2, 2, 2)], 'F.conv2d(a, b)', ONCE],
  ['conv3d', [x(1, 8, 3, 4, 3), x(8, 8, 3, 3, 3), { bias: x(8), padding: 1 }], 'F.conv3d(a, b, c, padding=1)'],
  [
    'conv3d',
    [x(2, 2, 5, 4, 5), x(4, 1, 2, 1, 2), { stride: [2, 1, 2], dilation: [1, 1, 2], groups: 2 }],
    'F.conv3d(a, b, None, (2, 1, 2), 0, (1, 1, 2), 2)',
  ],
  ['convTranspose1d', [x(2, 3, 4), x(3, 2, 3), { bias: x(2), stride: 2 }], 'F.conv_transpose1d(a, b, c, 2)'],
  [
    'convTranspose1d',
    [x(1, 2, 4), x(2, 2, 3), { stride: 2, padding: 'same', flip: true }],
    'F.conv_transpose1d(a, b.flip(2), None, 2)[..., :8]',
  ],
  [
    'convTranspose2d',
    [x(2, 4, 3, 4), x(4, 3, 3, 2), { stride: [2, 3], padding: 1, outputPadding: [1, 2], groups: 2, dilation: [1, 2] }],
    'F.conv_transpose2d(a, b, None, (2, 3), 1, (1, 2), 2, (1, 2))',
  ],
  [
    'convTranspose2d',
    [x(1, 3, 3, 8), x(8, 3, 3, 8), { padding: pairs(1, 0, 0, 2), ...LAST }],
    'last(F.conv_transpose2d(first(a), first(b))[..., 1:, :-2])',
  ],
  [
    'convTranspose3d',
    [x(1, 8, 2, 3, 2), x(8, 4, 2, 2, 2), { bias: x(4), stride: 2 }],
    'F.conv_transpose3d(a, b, c, 2)',
  ],
];

const POOLS = [
  ['maxPool1d', [x(2, 2, 8), 3, { stride: 2, dilation: 2, ceilMode: true }], 'F.max_pool1d(a, 3, 2, 0, 2, True)'],
  ['maxPool1d', [given([[[1, 1, 2, 2]]]), 2], 'F.max_pool1d(a, 2)'],
  ['maxPool1d', [x(1, 1, 5), 2, { padding: 1, ceilMode: true }], 'F.max_pool1d(a, 2, 2, 1, 1, True)'],
  ['maxPool1d', [natural(1, 2, 6), 2], 'F.max_pool1d(a.double(), 2).long()'],
  ['maxPool2d', [x(2, 8, 6, 5), 3, { stride: 2, padding: 1 }], 'F.max_pool2d(a, 3, 2, 1)'],
  ['maxPool2d', [x(1, 4, 6, 3), [2, 3], LAST], 'last(F.max_pool2d(first(a), (2, 3)))'],
  ['maxPool3d', [x(1, 2, 4, 5, 4), 2], 'F.max_pool3d(a, 2)'],
  ['avgPool1d', [x(2, 2, 6), 3, { stride: 2, padding: 1, ceilMode: true }], 'F.avg_pool1d(a, 3, 2, 1, True)'],
  ['avgPool2d', [x(2, 8, 5, 4), 2], 'F.avg_pool2d(a, 2)'],
  [
    'avgPool2d',
    [x(1, 6, 5, 2), 3, { stride: 2, padding: 1, ceilMode: true, countIncludePad: false, ...LAST }],
    'last(F.avg_pool2d(first(a), 3, 2, 1, True, False))',
  ],
  ['avgPool3d', [x(1, 2, 4, 3, 4), [2, 3, 2], { padding: [1, 0, 0] }], 'F.avg_pool3d(a, (2, 3, 2), padding=(1, 0, 0))'],
  ['adaptiveAvgPool', [x(2, 2, 7, 6), [3, 2]], 'F.adaptive_avg_pool2d(a, (3, 2))'],
  ['adaptiveAvgPool', [x(1, 2, 3), 5], 'F.adaptive_avg_pool1d(a, 5)'],
  ['adaptiveAvgPool', [x(2, 2, 3, 2, 3), 1, LAST], 'last(F.adaptive_avg_pool3d(first(a), 1))'],
  ['globalAvgPool', [x(2, 3, 4, 2)], 'a.mean((2, 3))'],
];

const moments = (axes) => `a.mean(${axes}), a.var(${axes}, correction=0)`;
const STATISTICS = { gives: [undefined, 'wide', 'wide'] };

const NORMS = [
  [
    'batchNorm',
    [x(2, 3, 4), x(3), positive(3), { weight: x(3), bias: x(3) }],
    'first((last(a) - b) / (c + 1e-5).sqrt() * d + e)',
  ],
  [
    'batchNormTraining',
    [x(4, 8, 3, 3), { weight: x(8), bias: x(8) }],
    `F.batch_norm(a, None, None, b, c, True), ${moments('(0, 2, 3)')}`,
    STATISTICS,
  ],
  [
    'batchNormTraining',
    [x(3, 4, 2), { epsilon: 0.1, ...LAST }],
    `last(F.batch_norm(first(a), None, None, training=True, eps=0.1)), ${moments('(0, 1)')}`,
    STATISTICS,
  ],
  [
    'batchNormTraining',
    [x(6, 3), { bias: x(3) }],
    `F.batch_norm(a, None, None, training=True) + b, ${moments('0')}`,
    STATISTICS,
  ],
  ['instanceNorm', [x(2, 3, 2, 3, 2), { weight: x(3), bias: x(3) }], 'F.instance_norm(a, weight=b, bias=c)'],
  ['instanceNorm', [x(2, 5, 3), LAST], 'last(F.instance_norm(first(a)))'],
  ['groupNorm', [x(2, 6, 3, 2), 3, { weight: x(6), bias: x(6) }], 'F.group_norm(a, 3, b, c)'],
  ['groupNorm', [x(3, 8), 2], 'F.group_norm(a, 2)'],
  ['layerNorm', [x(2, 3, 40), { weight: x(40), bias: x(40) }], 'F.layer_norm(a, (40,), b, c)'],
  ['layerNorm', [x(2, 3, 4), { axes: 2, epsilon: 0.5 }], 'F.layer_norm(a, (3, 4), eps=0.5)'],
  ['rmsNorm', [x(3, 40), { weight: x(40) }], 'F.rms_norm(a, (40,), b, 1e-5)'],
  ['rmsNorm', [x(2, 3, 4), { axes: 2 }], 'F.rms_norm(a, (3, 4), eps=1e-5)'],
  ['lrn', [x(2, 7, 2, 2), 5, { alpha: 2, k: 2 }], 'F.local_response_norm(a, 5, 2, k=2)'],
  ['lrn', [x(2, 3, 5), 4, { alpha: 1, beta: 0.5, ...LAST }], 'last(F.local_response_norm(first(a), 4, 1, 0.5))'],
];

const LOSSES = [
  ['crossEntropy', [wide(6, 40), below(40, [6])], 'F.cross_entropy(a, b)'],
  [
    'crossEntropy',
    [x(2, 4, 3), below(4, [2, 3], 'int64'), { weight: positive(4), ignoreIndex: 2, labelSmoothing: 0.1 }],
    '-((0.9 * F.one_hot(b, 4) + 0.1 / 4) * c * last(a).log_softmax(2)).sum(2)[b != 2].sum() / c[b][b != 2].sum()',
  ],
  [
    'crossEntropy',
    [x(5, 4), int32([0, 3, -100, 1, 3]), { weight: given([1, 2, 0.5, 3], 'constant'), labelSmoothing: 0.2 }],
    'F.cross_entropy(a, b, c, label_smoothing=0.2)',
  ],
  [
    'crossEntropy',
    [x(2, 3, 5), below(5, [2, 3]), { axis: -1, reduction: 'none' }],
    "F.cross_entropy(first(a), b, reduction='none')",
  ],
  ['crossEntropy', [given([1024, -INF, 1020]), int32(2), { reduction: 'sum' }], 'F.cross_entropy(a, b)', ONCE],
  [
    'crossEntropy',
    [x(3, 4), share(3, 4), { weight: positive(4), labelSmoothing: 0.1 }],
    'F.cross_entropy(a, b, c, label_smoothing=0.1)',
  ],
  [
    'nllLoss',
    [x(5, 4), int32([0, 3, -100, 1, 3]), { weight: given([1, 2, 0.5, 3], 'constant') }],
    'F.nll_loss(a, b, c)',
  ],
  ['nllLoss', [x(2, 3, 2), below(3, [2, 2]), { reduction: 'none' }], "F.nll_loss(a, b, reduction='none')"],
  ['mseLoss', [x(3, 4), x(3, 4)], 'F.mse_loss(a, b)'],
  ['l1Loss', [x(3, 4), x(3, 4), { reduction: 'sum' }], "F.l1_loss(a, b, reduction='sum')"],
  ['huberLoss', [x(12), x(12), { delta: 0.7, reduction: 'none' }], "F.huber_loss(a, b, 'none', 0.7)"],
  ['binaryCrossEntropy', [share(3, 4), share(3, 4)], 'F.binary_cross_entropy(a, b)', ONCE],
  ['binaryCrossEntropy', [given([0, 1, 0.5]), given([0, 1, 1], 'constant')], 'F.binary_cross_entropy(a, b)', ONCE],
  [
    'binaryCrossEntropyWithLogits',
    [wide(3, 4), share(3, 4), { posWeight: given([1, 2, 0.5, 3], 'constant') }],
    'F.binary_cross_entropy_with_logits(a, b, pos_weight=c)',
  ],
  [
    'binaryCrossEntropyWithLogits',
    [given([-1024, 0, 1024]), given([1, 1, 0])],
    'F.binary_cross_entropy_with_logits(a, b)',
    ONCE,
  ],
  ['klDiv', [x(3, 4), share(3, 4), { reduction: 'sum' }], "F.kl_div(a, b, reduction='sum')"],
  ['klDiv', [x(2), given([0, 1], 'constant'), { reduction: 'none' }], "F.kl_div(a, b, reduction='none')"],
].map(([op, args, expression, options]) => [op, args, expression, { ...LOSS, ...options }]);

const attend = (more = '') => `F.scaled_dot_product_attention(a, b, c, ${more})`;
const heads = (count, length, depth = 4) => x(2, count, length, depth);

const ATTENTION = [
  ['attention', [heads(2, 3), heads(2, 5), heads(2, 5, 3), { scale: 0.3 }], attend('scale=0.3')],
  ['attention', [heads(1, 16, 16), heads(1, 16, 16), heads(1, 16, 16), { causal: true }], attend('is_causal=True')],
  ['attention', [heads(4, 3), heads(2, 5), heads(2, 5), { causal: true }], attend('is_causal=True, enable_gqa=True')],
  ['attention', [heads(2, 3), heads(1, 5), heads(1, 5), { mask: x(2, 1, 3, 5) }], attend('d, enable_gqa=True')],
  ['attention', [heads(1, 2), heads(1, 2), heads(1, 2), { mask: given(pairs(0, 0, 1, 1), 'bool') }], attend('d'), ONCE],
  [
    'attention',
    [heads(1, 2), heads(1, 5), heads(1, 5), { causal: true, offset: int32(2), mask: given([1, 0, 1, 1, 1], 'bool') }],
    attend('torch.ones(2, 5).bool().tril(2) & e'),
  ],
  [
    'attention',
    [heads(1, 2), heads(1, 5), heads(1, 5), { causal: true, offset: 3 }],
    attend('torch.ones(2, 5).bool().tril(3)'),
  ],
];

function weights(gates, units, inputsOfSets, biased = true) {
  const width = gates * units;
  return inputsOfSets.map((inputs) => ({
    weightIh: small(width, inputs),
    weightHh: small(width, units),
    ...(biased && { biasIh: small(width), biasHh: small(width) }),
  }));
}

const STACKED = 'num_layers=2, bidirectional=True, batch_first=True, lengths=[2, 3]';
const stacked = { bidirectional: true, batchFirst: true, lengths: [2, 3] };

const RECURRENT = [
  ['lstm', [x(3, 2, 5), weights(4, 8, [5])], 'recurrent(torch.nn.LSTM, a, inputs[1:])'],
  ['lstm', [x(2, 1, 3), weights(4, 2, [3], false)], 'recurrent(torch.nn.LSTM, a, inputs[1:], bias=False)', ONCE],
  [
    'lstm',
    [x(2, 3, 3), weights(4, 2, [3, 3, 4, 4]), { ...stacked, hidden: x(4, 2, 2), cell: x(4, 2, 2) }],
    `recurrent(torch.nn.LSTM, a, inputs[1:-2], tuple(inputs[-2:]), ${STACKED})`,
    ONCE,
  ],
  ['gru', [x(3, 2, 5), weights(3, 8, [5])], 'recurrent(torch.nn.GRU, a, inputs[1:])'],
  ['gru', [x(2, 1, 3), weights(3, 2, [3], false)], 'recurrent(torch.nn.GRU, a, inputs[1:], bias=False)', ONCE],
  [
    'gru',
    [x(2, 3, 3), weights(3, 2, [3, 3, 4, 4]), { ...stacked, hidden: x(4, 2, 2) }],
    `recurrent(torch.nn.GRU, a, inputs[1:-1], inputs[-1], ${STACKED})`,
    ONCE,
  ],
];

const PROMOTIONS = [
  ['mul', [flags(2, 3), x(3)], 'a * b'],
  ['add', [x(4), below(9, [4], 'int64')], 'a + b'],
  ['sub', [below(9, [4]), below(9, [4], 'int64')], 'a - b'],
  ['mul', [natural(4), 0.5], 'a * 0.5', { gives: 'float32' }],
  ['less', [natural(7), 3.5], 'a < 3.5'],
  ['div', [signed(8), natural(8)], 'a / b', { gives: 'float32' }],
  ['where', [flags(5), below(9, [5]), x(5)], 'torch.where(a, b, c)'],
  ['concat', [[x(2), flags(3)]], 'torch.cat(inputs)'],
  ['mean', [flags(2, 7), 1], 'a.double().mean(1)'],
];

const REARRANGING = [
  ['pad', [x(2, 4, 3), pairs(0, 0, 3, 1, 1, 2), 'reflect'], "F.pad(a, (1, 2, 3, 1), 'reflect')"],
  ['pad', [x(2, 3), pairs(0, 0, 5, 1), 'edge'], "F.pad(a, (5, 1), 'replicate')"],
  ['pad', [x(1, 2, 3, 2), pairs(0, 0, 1, 2, 3, 0, 1, 1), 'circular'], "F.pad(a, (1, 1, 3, 0, 1, 2), 'circular')"],
  ['roll', [x(3, 5), [-1, 7], [0, -1]], 'a.roll((-1, 7), (0, -1))'],
  ['roll', [natural(2, 3), 2], 'a.roll(2)'],
  ['roll', [x(2, 3), 3, 1], 'a.roll(3, 1)'],
  ['repeatInterleave', [x(2, 3), 2, -2], 'a.repeat_interleave(2, -2)'],
  ['repeatInterleave', [x(2, 2), [1, 0, 3, 2]], 'a.repeat_interleave(torch.tensor([1, 0, 3, 2]))'],
  ['narrow', [x(2, 6), 1, -4, 3], 'a.narrow(1, -4, 3)'],
  ['narrow', [x(2, 6), 1, int32(-4), 3], 'a.narrow(1, b, 3)'],
  ['narrow', [natural(5, 2), 0, given(3, 'int64'), 2], 'a.narrow(0, b, 2)'],
  ['sliceScatter', [x(2, 6), x(2, 2), 1, 4], 'a.slice_scatter(b, 1, 4)'],
  ['sliceScatter', [x(2, 6, 2), x(2, 3, 2), -2, int32(2)], 'a.slice_scatter(b, 1, int(c), int(c) + 3)'],
];

const resized = (shape, options, more) => ['interpolate', [x(...shape), options], `F.interpolate(a, ${more})`];
const sampled = (grid, options, more) => [
  'gridSample',
  [x(2, 2, 3, 4), grid, options],
  `F.grid_sample(a, b, ${more})`,
  ONCE,
];

const RESAMPLING = [
  resized([2, 2, 3, 2], { scale: 2 }, 'scale_factor=2'),
  resized([1, 2, 7], { size: 10 }, '10'),
  resized([1, 1, 4, 3], { scale: [1.5, 1.25], mode: 'bicubic' }, "None, (1.5, 1.25), 'bicubic'"),
  resized([1, 1, 3, 7, 4], { scale: [1.7, 0.6, 1], mode: 'nearest-exact' }, "None, (1.7, 0.6, 1), 'nearest-exact'"),
  resized([2, 2, 5], { scale: 1.7, mode: 'linear' }, "None, 1.7, 'linear'"),
  resized([1, 2, 3, 7], { size: [7, 3], mode: 'bilinear' }, "(7, 3), None, 'bilinear'"),
  resized([1, 2, 3, 4], { size: [1, 9], mode: 'bilinear', alignCorners: true }, "(1, 9), None, 'bilinear', True"),
  resized([1, 2, 2, 3, 2], { scale: 2, mode: 'trilinear' }, "None, 2, 'trilinear'"),
  resized([1, 2, 4, 5], { size: [7, 3], mode: 'bicubic' }, "(7, 3), None, 'bicubic'"),
  [
    'interpolate',
    [x(1, 3, 2, 2), { size: 5, mode: 'linear', ...LAST }],
    "last(F.interpolate(first(a), 5, None, 'bilinear'))",
  ],
  sampled(x(2, 3, 5, 2), {}, 'align_corners=False'),
  sampled(x(2, 3, 5, 2), { padding: 'border', alignCorners: true }, "'bilinear', 'border', True"),
  sampled(wide(2, 3, 5, 2), { padding: 'reflection' }, "'bilinear', 'reflection', False"),
  sampled(
    x(2, 3, 5, 2),
    { mode: 'nearest', padding: 'reflection', alignCorners: true },
    "'nearest', 'reflection', True",
  ),
  sampled(x(2, 3, 2, 2), { mode: 'bicubic' }, "'bicubic', 'zeros', False"),
  sampled(
    given([[pairs(1.5, 0)], [pairs(-2, 0.25)]]),
    { mode: 'nearest', padding: 'reflection' },
    "'nearest', 'reflection', False",
  ),
  // On a pixel itself, as an identity transform is.
  sampled(given([[pairs(-0.25, 0)], [pairs(0.75, 0)]]), {}, 'align_corners=False'),
  [
    'gridSample',
    [x(1, 3, 2, 4, 2), small(1, 2, 2, 3, 3), LAST],
    'last(F.grid_sample(first(a), b, align_corners=False))',
    ONCE,
  ],
];

const complex = (...shape) => ({ real: x(...shape), imag: x(...shape) });
const spectrum = (name, more = '', of = 'torch.complex(a, b)') => `parts(torch.fft.${name}(${of}, ${more}))`;
const framed = (more) => `parts(torch.stft(a, ${more}, return_complex=True))`;

const FOURIER = [
  ['fft', [x(2, 6)], spectrum('fft', '', 'a')],
  ['fft', [complex(5, 2), { n: 7, axis: 0, norm: 'ortho' }], spectrum('fft', "7, 0, 'ortho'")],
  ['fft', [complex(132), { norm: 'forward' }], spectrum('fft', "norm='forward'"), ONCE],
  ['ifft', [complex(2, 5), { n: 4 }], spectrum('ifft', '4')],
  ['ifft', [complex(3), { norm: 'forward' }], spectrum('ifft', "norm='forward'")],
  ['rfft', [x(2, 7)], spectrum('rfft', '', 'a')],
  ['rfft', [x(131), { norm: 'ortho' }], spectrum('rfft', "norm='ortho'", 'a'), ONCE],
  ['irfft', [complex(2, 4)], 'torch.fft.irfft(torch.complex(a, b))'],
  ['irfft', [complex(4, 2), { n: 5, axis: 0, norm: 'ortho' }], "torch.fft.irfft(torch.complex(a, b), 5, 0, 'ortho')"],
  ['stft', [x(2, 19), 8], framed('8, window=torch.ones(8)')],
  [
    'stft',
    [x(14), 7, { hop: 3, window: given([0.5, 1, 0.75, 0.25], 'constant'), padding: 0, normalized: true }],
    framed("7, 3, 4, b, True, 'constant', True"),
  ],
  [
    'stft',
    [x(11), 4, { window: x(4), center: false, onesided: false }],
    framed('4, window=b, center=False, onesided=False'),
  ],
].map(([op, args, expression, options]) => [op, args, expression, { gives: 'wide', ...options }]);

const LABELS = [
  int32([
    [1, 2, 2],
    [3, 1, -1],
    [0, 0, 0],
  ]),
  int32([6, 4, 3]),
  int32([3, 2, 0]),
];
const CTC = { ...LOSS, ...ONCE };

const OTHERS = [
  ['hannWindow', [7], 'torch.hann_window(7)'],
  ['hannWindow', [4, { periodic: false }], 'torch.hann_window(4, False)'],
  ['hannWindow', [1], 'torch.hann_window(1)'],
  ['normalize', [x(2, 5, 3)], 'F.normalize(a)'],
  ['normalize', [given(pairs(0, 0, 3, 4)), { epsilon: 0.5 }], 'F.normalize(a, eps=0.5)', ONCE],
  ...[1, 3, INF].map((p) => ['normalize', [x(4, 3), { p, axis: 0 }], `F.normalize(a, float('${p}'), 0)`]),
  ['prelu', [x(2, 3, 4), x(3)], 'F.prelu(a, b)'],
  ['prelu', [given([-2, 0, 1]), x(1)], 'F.prelu(a, b)', ONCE],
  ['prelu', [x(2, 4, 3), x(3), LAST], 'last(F.prelu(first(a), b))'],
  ['ctcLoss', [x(6, 3, 4), ...LABELS], '(ctc(a, b, c, d) / d.clamp(1)).mean()', CTC],
  [
    'ctcLoss',
    [x(3, 2, 3), int32(pairs(0, 1, 1, 1)), [3, 2], [2, 2], { blank: 2, zeroInfinity: true, reduction: 'none' }],
    'ctc(a, b, torch.tensor([3, 2]), torch.tensor([2, 2]), blank=2, zero_infinity=True)',
    CTC,
  ],
  [
    'ctcLoss',
    [x(1, 1, 2), int32([[1, 1]]), [1], [2], { reduction: 'sum' }],
    'F.ctc_loss(a, b, [1], [2])',
    { ...LOSS, orders: 0 },
  ],
];

export const CASES = [
  ...CREATION,
  ...ELEMENTWISE,
  ...ACTIVATIONS,
  ...SHAPES,
  ...INDEXING,
  ...REDUCTIONS,
  ...MATMULS,
  ...CONVOLUTIONS,
  ...POOLS,
  ...NORMS,
  ...LOSSES,
  ...ATTENTION,
  ...RECURRENT,
  ...PROMOTIONS,
  ...REARRANGING,
  ...RESAMPLING,
  ...FOURIER,
  ...OTHERS,
];
