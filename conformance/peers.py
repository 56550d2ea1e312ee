"""PyTorch's times on the benchmark workloads.

    python peers.py warm CASE   fill torch.compile's disk cache for one case (run these side by side)
    python peers.py serve       print a greeting, then answer each {"case", "way"} line with its median, all in JSON

A case is MODE-MODEL-BATCH-PRECISION, such as infer-resnet50-64-fp16. Inputs and outputs stay on the GPU; a time is the
wall clock from the call to the end of its GPU work. The way "compiled_graph" is torch.compile replayed as a CUDA graph.
A training step is averaged over a run that waits for the GPU only at its end, as a step of tfjs's fit is.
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
    import torch_models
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


def mnist(batch):
    nn = torch.nn
    return (nn.Sequential(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2),
                          nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(), nn.Linear(128, 10)),
            torch.randn(batch, 1, 28, 28))


def lstm(batch):
    return torch_models.Lstm(), torch.randn(batch, 100, 256)


def bert(batch):
    return torch_models.Bert(), torch.randint(0, 30000, (batch, 128))


def gpt2(batch):
    return torch_models.gpt2(), torch.randint(0, 30000, (batch, 32))


def infer(model, x, precision):
    dtype = DTYPES[precision]
    model, x = model.eval().to(dtype), x.to(dtype) if x.is_floating_point() else x
    return lambda net: torch.no_grad()(lambda: net(x)), model


def decode(model, prompt, precision):
    """A step makes one more token, and brings it to the host."""
    def of(net):
        ids, cache = prompt, None

        @torch.no_grad()
        def step():
            nonlocal ids, cache
            # By position, because transformers is renaming the cache.
            logits, cache = net(ids, cache, use_cache=True)[:2]
            ids = logits[:, -1:].argmax(-1)
            return ids.tolist()
        return step
    return of, model.eval().to(DTYPES[precision])


def train(model, x, precision):
    labels = torch.randint(0, 10, (len(x),)).cuda()
    optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=True)

    def of(net):
        def step():
            optimizer.zero_grad()
            with torch.autocast("cuda", DTYPES[precision], enabled=precision != "tf32"):
                loss = torch.nn.functional.cross_entropy(net(x), labels)
            loss.backward()
            optimizer.step()
        return step
    return of, model


MODELS = {"resnet50": resnet50, "mnist": mnist, "lstm": lstm, "bert": bert, "gpt2": gpt2}
MODES = {"infer": infer, "decode": decode, "train": train}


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


def median_ms(step, runs, steps_per_run):
    for _ in range(5):
        step()
    # Sinter's cases settle for as long, for the sake of V8's compiler.
    deadline = time.perf_counter() + 1
    for _ in range(300):
        step()
        torch.cuda.synchronize()
        if time.perf_counter() > deadline:
            break
    times = []
    for _ in range(runs):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps_per_run):
            step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3 / steps_per_run


def measure(case, way):
    torch._dynamo.reset()
    of, model = steps(case)
    ways = {"eager": lambda: of(model), "compiled_graph": lambda: graphed(of(torch.compile(model, dynamic=False)))}
    runs, steps_per_run = (3, 40) if case.startswith("train") else (50, 1)
    return median_ms(ways[way](), runs, steps_per_run)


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
