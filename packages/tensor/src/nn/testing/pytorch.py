"""Writes pytorch.json: what PyTorch's layers and optimisers give in float64, for the tests of nn and optim.

    python pytorch.py

The inputs and the weights are waves that the tests compute too, so only the results are kept.
"""
import json
import math
from pathlib import Path

import torch
from torch import nn

torch.set_default_dtype(torch.float64)


def wave(shape, phase):
    return torch.sin(torch.arange(math.prod(shape)) * 1.7 + phase).reshape(tuple(shape))


def digest(x):
    """Two sums that depend on every element and on its place."""
    return [float(f"{(x.detach() * wave(x.shape, phase)).sum().item():.12g}") for phase in (0.3, 1.9)]


def plain(layer, x):
    return layer(x)


def attend(layer, x):
    return layer(x, x, x, attn_mask=torch.ones(3, 3, dtype=torch.bool).triu(1))[0]


def attend_across(layer, x):
    keys = wave([4, 2, 4], 5)
    return layer(x, keys, keys * 2)[0]


def recur(layer, x):
    output, states = layer(x)
    return torch.cat([part.flatten() for part in (output, *(states if isinstance(states, tuple) else [states]))])


LAYERS = {
    "Linear": (nn.Linear(3, 4), [2, 3], plain),
    "Embedding": (nn.Embedding(5, 3, padding_idx=2), [1], lambda layer, _: layer(torch.tensor([[4, 2], [4, 0]]))),
    "Conv1d": (nn.Conv1d(4, 6, 3, stride=2, groups=2), [2, 4, 7], plain),
    "Conv2d": (nn.Conv2d(2, 3, (2, 3), padding=1, bias=False), [2, 2, 3, 4], plain),
    "Conv3d": (nn.Conv3d(1, 2, 2, dilation=2), [1, 1, 3, 4, 3], plain),
    "ConvTranspose1d": (nn.ConvTranspose1d(4, 6, 3, stride=2, output_padding=1, groups=2), [2, 4, 3], plain),
    "ConvTranspose2d": (nn.ConvTranspose2d(2, 3, 3, padding=1), [1, 2, 3, 4], plain),
    "ConvTranspose3d": (nn.ConvTranspose3d(2, 1, 2, stride=2), [1, 2, 2, 1, 2], plain),
    "BatchNorm": (nn.BatchNorm2d(3, momentum=0.3), [2, 3, 2, 2], plain),
    "InstanceNorm": (nn.InstanceNorm1d(3), [2, 3, 4], plain),
    "GroupNorm": (nn.GroupNorm(2, 4), [2, 4, 3], plain),
    "LayerNorm": (nn.LayerNorm([2, 3]), [2, 2, 3], plain),
    "RMSNorm": (nn.RMSNorm(3, eps=0.01), [2, 3], plain),
    "causal MultiheadAttention": (nn.MultiheadAttention(4, 2, batch_first=True), [2, 3, 4], attend),
    "cross MultiheadAttention": (nn.MultiheadAttention(4, 2), [3, 2, 4], attend_across),
    "LSTM": (nn.LSTM(2, 3, 2, batch_first=True, bidirectional=True), [2, 3, 2], recur),
    "GRU": (nn.GRU(2, 3, 2), [3, 2, 2], recur),
    "Sequential": (nn.Sequential(nn.Linear(3, 2), nn.ReLU(), nn.Sequential(nn.BatchNorm1d(2))), [4, 3], plain),
}


def run_layer(layer, shape, call):
    """One pass in training with its gradients, and then one in evaluation."""
    with torch.no_grad():
        for name, parameter in layer.named_parameters():
            parameter.copy_(wave(parameter.shape, sum(name.encode())))
    x = wave(shape, 0)
    trained = call(layer, x)
    if trained.requires_grad:
        (trained * wave(trained.shape, 1)).sum().backward()
    return {
        "state": {name: [list(value.shape), digest(value)] for name, value in layer.state_dict().items()},
        "gradients": {name: digest(parameter.grad) for name, parameter in layer.named_parameters()},
        "outputs": [digest(trained), digest(call(layer.eval(), x))],
    }


schedulers = torch.optim.lr_scheduler

OPTIMIZERS = {
    "SGD": (lambda p: torch.optim.SGD(p, lr=0.125), lambda o: schedulers.StepLR(o, 2, 0.5)),
    "SGD with momentum": (
        lambda p: torch.optim.SGD(p, lr=0.125, momentum=0.9, weight_decay=0.1),
        lambda o: schedulers.LinearLR(o, 1, 0.25, 4),
    ),
    "Nesterov": (lambda p: torch.optim.SGD(p, lr=0.125, momentum=0.9, nesterov=True), None),
    "AdamW": (lambda p: torch.optim.AdamW(p), None),
    "AdamW with options": (
        lambda p: torch.optim.AdamW(p, lr=0.125, betas=(0.0, 0.9), eps=0.1, weight_decay=0.5),
        lambda o: schedulers.CosineAnnealingLR(o, 6, 0.0125),
    ),
}


def run_optimizer(make, schedule):
    """Six steps on clipped gradients. The second parameter has none in the first two. It gives how far each moved."""
    starts = [wave([3], 2), wave([2], 1)]
    parameters = [start.clone().requires_grad_() for start in starts]
    optimizer = make(parameters)
    scheduler = schedule and schedule(optimizer)
    for step in range(6):
        for parameter in parameters[: 1 if step < 2 else 2]:
            parameter.grad = parameter.detach() * wave(parameter.shape, step)
        nn.utils.clip_grad_norm_(parameters, 0.7)
        optimizer.step()
        if scheduler:
            scheduler.step()
    return (torch.cat(parameters) - torch.cat(starts)).tolist()


results = {name: run_layer(*case) for name, case in LAYERS.items()}
results |= {name: run_optimizer(*case) for name, case in OPTIMIZERS.items()}
Path(__file__).with_suffix(".json").write_text(json.dumps(results) + "\n")
