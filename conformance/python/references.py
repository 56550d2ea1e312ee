"""PyTorch's results in float32, as the fingerprints that src/benchmarks/fingerprint.ts describes.

    python references.py KEY...   prints a line of JSON for each work (see works.py)

src/benchmarks/record.ts runs this, and keeps the lines in references.json.
"""
import base64
import json
import sys

import torch
import works
from torch.nn import functional as F

BUCKETS = 256
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def fingerprint(tensors):
    sums = torch.zeros(BUCKETS, dtype=torch.float64, device=DEVICE)
    for i, tensor in enumerate(tensors):
        signed = tensor.detach().flatten() * (works.noise([tensor.numel()], 9000 + i) >= 0).to(DEVICE).mul(2).sub(1)
        sums += F.pad(signed, (0, -len(signed) % BUCKETS)).view(-1, BUCKETS).sum(0, dtype=torch.float64)
    filled = min(BUCKETS, max(tensor.numel() for tensor in tensors))
    return base64.b64encode(sums[:filled].float().cpu().numpy().tobytes()).decode()


def two_steps(model, x):
    training = works.Training(model, x)
    loss = training(x)
    training.update(loss)
    gradients = [weight.grad for weight in model.parameters()]
    parts = {
        "loss": [loss],
        "running statistics": [buffer.clone() for buffer in model.buffers() if buffer.is_floating_point()],
        "matrices' gradients": [gradient for gradient in gradients if gradient.dim() > 1],
        "vectors' gradients": [gradient for gradient in gradients if gradient.dim() == 1],
    }
    with torch.no_grad():
        parts["change in the loss"] = [training(x) - loss]
    return {name: tensors for name, tensors in parts.items() if tensors}


def parts_of(key):
    mode, name, size = key.split("-")
    if mode == "op":
        op, operands = works.op_of(name, size)
        return {"result": [op(*(x.to(DEVICE) for x in operands))]}
    model, x = works.model_of(name, size)
    model, x = works.seeded(model).to(DEVICE), x.to(DEVICE)
    if mode == "train":
        return two_steps(model, x)
    with torch.no_grad():
        return {"result": [model.eval()(x)]}


if __name__ == "__main__":
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    for key in sys.argv[1:]:
        print(json.dumps({key: {name: fingerprint(tensors) for name, tensors in parts_of(key).items()}}), flush=True)
