"""Evaluates the expressions that make-fixtures.mjs sends, and their gradients, in float64."""
import json
import string
import sys

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

torch.set_default_dtype(torch.float64)


def first(x):
    return x.movedim(-1, 1)


def last(x):
    return x.movedim(1, -1)


def recurrent(kind, x, weights, states=None, lengths=None, **options):
    """Runs torch.nn.LSTM or GRU with the given weights, and gives the output and the last states."""
    layer = kind(x.shape[2], weights[1].shape[1], **options)
    named = dict(zip((name for name, _ in layer.named_parameters()), weights, strict=True))
    packed = x if lengths is None else pack_padded_sequence(x, lengths, layer.batch_first, enforce_sorted=False)
    y, final = torch.func.functional_call(layer, named, (packed, states))
    if lengths is not None:
        y = pad_packed_sequence(y, layer.batch_first, total_length=x.shape[int(layer.batch_first)])[0]
    return (y, *final) if isinstance(final, tuple) else (y, final)


def parts(z):
    return z.real, z.imag


def ctc(logs, targets, frames, counts, **options):
    """Each sequence's loss. PyTorch's gradient is only right for normalised scores, so their totals are taken out."""
    totals = logs.logsumexp(2) * (torch.arange(len(logs))[:, None] < frames)
    losses = F.ctc_loss(logs.log_softmax(2), targets, frames, counts, reduction="none", **options)
    return losses - totals.sum(0) * (losses > 0)


def tensor_of(given):
    dtype = {"float": torch.float64, "constant": torch.float64, "bool": torch.bool}.get(given["dtype"], torch.int64)
    x = torch.tensor([float(text) for text in given["elements"]]).reshape(given["shape"]).to(dtype)
    return x.requires_grad_(given["dtype"] == "float")


def weighed(tensors):
    """One number that every element of the tensors counts towards, as in the test."""
    total = torch.zeros(())
    for k, y in enumerate(tensors):
        weights = (2 * ((torch.arange(y.numel()) * 7 + k * 5) % 13) - 11) / 8
        total = total + (y * weights.reshape(y.shape)).sum()
    return total


def gradients_of(total, inputs):
    if not total.requires_grad:
        return [torch.zeros_like(x) for x in inputs]
    return torch.autograd.grad(total, inputs, create_graph=True, materialize_grads=True)


def described(y):
    kind = "float" if y.is_floating_point() else "bool" if y.dtype == torch.bool else "integer"
    elements = [repr(x).replace("inf", "Infinity") for x in y.detach().double().flatten().tolist()]
    return {"kind": kind, "shape": list(y.shape), "elements": elements}


def answer(question):
    inputs = [tensor_of(given) for given in question["inputs"]]
    names = dict(zip(string.ascii_lowercase, inputs), inputs=inputs)
    with sdpa_kernel(SDPBackend.MATH):
        results = eval(question["expression"], globals() | names)
    results = list(results) if isinstance(results, (tuple, list)) else [results]
    sources = [x for x in inputs if x.requires_grad]
    floats = [y for y in results if y.is_floating_point()]
    gradients = []
    if sources and floats and question["orders"] >= 1:
        gradients.append(gradients_of(weighed(floats), sources))
    if sources and floats and question["orders"] >= 2:
        gradients.append(gradients_of(weighed(gradients_of(weighed([y * y for y in floats]), sources)), sources))
    return {
        "results": [described(y) for y in results],
        "gradients": [[described(gradient) for gradient in order] for order in gradients],
    }


answers = []
for question in json.load(sys.stdin):
    try:
        answers.append(answer(question))
    except Exception as error:
        sys.exit(f"{question['expression']}: {error}")
json.dump({"version": torch.__version__, "answers": answers}, sys.stdout)
