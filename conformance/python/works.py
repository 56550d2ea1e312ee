"""The benchmarks' work in PyTorch, with the same seeded weights and inputs as src/benchmarks gives Sinter.

A work's key is MODE-MODEL-BATCH, such as infer-resnet50-64 or train-tiny_lstm-4, or op-KIND-SHAPES, such as
op-matmul-8x4,4x2. Images in an op are channels-last.
"""
import math
from collections import Counter

import numpy as np
import torch
import torch_models
from torch.nn import functional as F

DTYPES = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def noise(shape, seed):
    """Uniform in [-1, 1): a hash of each element's position."""
    h = np.arange(math.prod(shape), dtype=np.uint32)
    h += np.uint32(seed * 0x9E3779B1 % 2**32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        h ^= h >> shift
        h *= np.uint32(factor)
    return torch.from_numpy((h >> 8).astype(np.float32) / 2**23 - 1).reshape(shape)


def role_of(name, state):
    """Gives the number of a weight's role, and the middle and half-width of its values."""
    tensor = state[name]
    if tensor.dim() > 1:
        return 1, 0, math.sqrt((6 if tensor.dim() > 3 else 3) / tensor[0].numel())
    if name.endswith("running_var"):
        return 2, 1, 0.2
    if name.endswith("running_mean"):
        return 3, 0, 0.1
    if name.endswith("bn3.weight"):
        return 4, 0.1, 0.03
    if name.endswith("weight"):
        return 4, 0.9, 0.3
    beside = state.get(name.removesuffix("bias") + "weight")
    return 5 if beside is not None and beside.dim() == 1 else 6, 0, 0.1


# Factors on the norms' scales. Without one, EfficientNet's gates leave nothing of the input in its result.
GAINS = {"EfficientNet": 1.15}


@torch.no_grad()
def seeded(model):
    """A weight's seed comes from its place among those of its role, so the two sides need not agree on names."""
    counts, state = Counter(), model.state_dict()
    gain = GAINS.get(type(model).__name__, 1)
    for name, tensor in state.items():
        if tensor.is_floating_point():
            role, middle, spread = role_of(name, state)
            counts[role] += 1
            tensor.copy_((gain if role == 4 else 1) * (middle + spread * noise(tensor.shape, 1000 * role + counts[role])))
    return model


def integers(shape, seed, end):
    return ((noise(shape, seed).double() + 1) / 2 * end).long()


def signals(shape, seed):
    """Each row of the first two axes has a level and a loudness of its own, so that rows cannot be swapped unseen."""
    rows = (*shape[:2], *[1] * (len(shape) - 2))
    return noise(rows, seed + 10) + (1 + noise(rows, seed + 20) / 2) * noise(shape, seed)


def images(tiny):
    return 3, *[32 if tiny else 224] * 2


MODELS = {
    "resnet50": (torch_models.resnet50, images),
    "mobilenetv2": (torch_models.mobilenet_v2, images),
    "convnext": (torch_models.convnext_tiny, images),
    "efficientnet": (torch_models.efficientnet_b0, images),
    "gpt2": (torch_models.Gpt, lambda tiny: (16 if tiny else 1024,)),
    "vit": (torch_models.Vit, images),
    "bert": (torch_models.Bert, lambda tiny: (12 if tiny else 128,)),
    "unet3d": (torch_models.UNet3d, lambda tiny: (1, *[8 if tiny else 128] * 3)),
    "lstm": (torch_models.Lstm, lambda tiny: (5 if tiny else 100, 256)),
    "mnist": (torch_models.convnet, lambda tiny: (1, *[8 if tiny else 28] * 2)),
}


def model_of(name, batch, seed=1):
    """A model with PyTorch's own random weights, and its input."""
    tiny, name = name.startswith("tiny_"), name.removeprefix("tiny_")
    build, row = MODELS[name]
    shape = (int(batch), *row(tiny))
    return build(tiny), integers(shape, seed, 100 if tiny else 30000) if name in ("bert", "gpt2") else signals(shape, seed)


class Training(torch.nn.Module):
    """A model with its loss and Adam, which for GPT-2 clips and decays too."""

    def __init__(self, model, x, **options):
        super().__init__()
        self.model, self.is_gpt = model, isinstance(model, torch_models.Gpt)
        if self.is_gpt:
            shape, classes = (x.numel(),), model.words.num_embeddings
        elif isinstance(model, torch_models.UNet3d):
            shape, classes = (len(x), *x.shape[2:]), 3
        else:
            shape, classes = (len(x),), 10
        self.labels = integers(shape, 31, classes).to(x.device)
        self.optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.01 if self.is_gpt else 0, **options)

    def forward(self, x):
        return F.cross_entropy(self.model(x), self.labels)

    def update(self, loss):
        loss.backward()
        if self.is_gpt:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1)
        self.optimizer.step()


def channels_last(op):
    """PyTorch's channels-last tensors are views with the channels second."""
    return lambda *operands: op(*(x.movedim(-1, 1) for x in operands)).movedim(1, -1)


def convolution(direction):
    """An odd filter keeps the image's size, and an even one strides by its own."""
    def op(x, w, dy=None):
        size, axes = w.shape[-1], x.dim() - 2
        stride, padding = ([1] * axes, [size // 2] * axes) if size % 2 else ([size] * axes, [0] * axes)
        geometry = (stride, padding, [1] * axes, False, [0] * axes, 1)
        if direction is None:
            return torch.ops.aten.convolution(x, w, None, *geometry)
        return torch.ops.aten.convolution_backward(dy, x, w, None, *geometry, [direction == 0, direction == 1, False])[
            direction]
    return channels_last(op)


OPS = {
    "matmul": torch.matmul,
    "add_relu": lambda a, b: (a + b).relu(),
    "bias_gelu": lambda x, bias: F.gelu(x + bias),
    "sum_rows": lambda x: x.sum(1),
    "sum_columns": lambda x: x.sum(0),
    "mean_square": lambda x: x.square().mean(),
    "layer_norm": lambda x, weight, bias: F.layer_norm(x, x.shape[-1:], weight, bias),
    "softmax": lambda x: x.softmax(-1),
    "conv": convolution(None),
    "conv_data": convolution(0),
    "conv_filter": convolution(1),
    "batch_norm": lambda x, mean, spread: F.batch_norm(x.movedim(-1, 1), mean, spread.exp()).movedim(1, -1),
    "average_pool": channels_last(lambda x: F.avg_pool2d(x, 3, 2)),
    "max_pool": channels_last(lambda x: F.max_pool2d(x, 3, 2)),
    "lrn": channels_last(lambda x: F.local_response_norm(x, 5, alpha=1)),
}


def op_of(kind, shapes):
    """A function, and its operands."""
    shapes = [[int(size) for size in shape.split("x")] for shape in shapes.split(",")]
    return OPS[kind], [noise(shape, 100 + i) for i, shape in enumerate(shapes)]
