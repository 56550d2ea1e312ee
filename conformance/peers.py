"""PyTorch's times on the benchmark workloads.

    python peers.py warm CASE   fill torch.compile's disk cache for one case (run these side by side)
    python peers.py serve       print a greeting, then answer each {"case", "way"} line with its median, all in JSON

A case is MODE-MODEL-BATCH-PRECISION, such as infer-resnet50-64-fp16. Inputs and outputs stay on the GPU; a time is the
wall clock from the call to the end of its GPU work. The way "compiled_graph" is torch.compile replayed as a CUDA graph.
"""
import json
import os
import statistics
import sys
import time

# Libraries print too, so the answers get a descriptor of their own.
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


def answer(**fields):
    print(json.dumps(fields), file=answers, flush=True)


try:
    import torch
    import torchvision
except ImportError as error:
    answer(error=f"Python has no {error.name or error}")
    sys.exit()
if not torch.cuda.is_available():
    answer(error="PyTorch finds no GPU")
    sys.exit()

torch.backends.cuda.matmul.allow_tf32 = True
torch.backends.cudnn.allow_tf32 = True
DTYPES = {"tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def resnet50(batch):
    layout = torch.channels_last
    return (torchvision.models.resnet50().to(memory_format=layout),
            torch.randn(batch, 3, 224, 224).contiguous(memory_format=layout))


def infer(model, x, precision):
    dtype = DTYPES[precision]
    model, x = model.eval().to(dtype), x.to(dtype)
    return lambda net: torch.no_grad()(lambda: net(x)), model


MODELS = {"resnet50": resnet50}
MODES = {"infer": infer}


def steps(case):
    """Returns a function from a model to its step, and the model."""
    mode, name, batch, precision = case.split("-")
    model, x = MODELS[name](int(batch))
    return MODES[mode](model.cuda(), x.cuda(), precision)


def graphed(step):
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def median_ms(step):
    for _ in range(5):
        step()
    times = []
    for _ in range(50):
        torch.cuda.synchronize()
        start = time.perf_counter()
        step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def measure(case, way):
    torch._dynamo.reset()
    of, model = steps(case)
    ways = {"eager": lambda: of(model), "compiled_graph": lambda: graphed(of(torch.compile(model, dynamic=False)))}
    return median_ms(ways[way]())


def serve():
    torch.backends.cudnn.benchmark = True
    answer(description=f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    for line in sys.stdin:
        try:
            answer(milliseconds=measure(**json.loads(line)))
        except Exception as error:
            answer(error=repr(error)[:200])


if sys.argv[1] == "warm":
    of, model = steps(sys.argv[2])
    of(torch.compile(model, dynamic=False))()
else:
    serve()
