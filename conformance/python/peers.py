"""PyTorch's times on the benchmarks. It prints a greeting, then answers each line of its input, all in JSON.

    {"case", "prepare": [WAY...]}   builds and compiles a case. Several processes may do this side by side.
    {"case", "way"}                 times a case that was prepared. The GPU must be quiet. A prompt takes a "length" too.

A case is a work's key (see works.py) and a precision, such as infer-resnet50-64-fp16. Inputs and outputs stay on the
GPU; a time is the wall clock from the call to the end of its GPU work. The way "graph" is a CUDA graph of the eager
model, and "compiled_graph" one of torch.compile's, which for inference freezes the weights. An eager training step is
averaged over a run that waits for the GPU only at its end, as a step of tfjs's fit is.
"""
import json
import os
import sys
import time

# Libraries print too, so the answers get a descriptor of their own.
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


def answer(**fields):
    print(json.dumps(fields), file=answers, flush=True)


try:
    import language_peers
    import torch
    import torch._inductor.config
    import torch_models
    import torchvision
    import works
except ImportError as error:
    answer(error=f"Python has no {error.name or error}")
    sys.exit()
if not torch.cuda.is_available():
    answer(error="PyTorch finds no GPU")
    sys.exit()

torch.backends.cuda.matmul.allow_tf32 = True
torch.backends.cudnn.allow_tf32 = True
torch._dynamo.config.cache_size_limit = 64
torch.set_num_threads(2)
LAYOUTS = {"unet3d": torch.channels_last_3d,
           **dict.fromkeys(["resnet50", "mobilenetv2", "convnext", "efficientnet"], torch.channels_last)}


def infer(model, x, precision):
    dtype = works.DTYPES[precision]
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
    return of, model.eval().to(works.DTYPES[precision])


def train(model, x, precision):
    """The loss is compiled with the model."""
    training = works.Training(model, x, fused=True, capturable=True)

    def of(net):
        def step():
            training.optimizer.zero_grad()
            with torch.autocast("cuda", works.DTYPES[precision], enabled=precision != "tf32"):
                loss = net(x)
            training.update(loss)
        return step
    return of, training


def steps(case):
    """Returns a function from a model to its step, and the model."""
    mode, name, size, precision = case.split("-")
    if mode == "op":
        op, operands = works.op_of(name, size)
        operands = [x.to("cuda", works.DTYPES[precision]) for x in operands]
        return lambda net: lambda: net(*operands), op
    if mode == "decode":
        return decode(torch_models.gpt2().cuda(), torch.randint(0, 30000, (int(size), 32)).cuda(), precision)
    model, x = works.model_of(name, size)
    model, x = works.seeded(model).cuda(), x.cuda()
    if name in LAYOUTS:
        model, x = model.to(memory_format=LAYOUTS[name]), x.contiguous(memory_format=LAYOUTS[name])
    return {"infer": infer, "train": train}[mode](model, x, precision)


def graphed(step):
    side = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def repeat(step, least, most, budget, steps_per_run=1):
    """The milliseconds of each run, by the rule of src/timing.ts."""
    times = []
    while len(times) < least or (len(times) < most and sum(times) < budget):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps_per_run):
            step()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e3 / steps_per_run)
    return times


class Prepared:
    def __init__(self, case, ways):
        # Convolutions are tuned later, on a quiet GPU. This flag is part of their cache's key, so no choice that is
        # made now carries over.
        torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = True, False
        before = torch.cuda.memory_allocated()
        self.trains = case.startswith("train")
        self.settling = (40, 2000, 1500) if case.startswith("op-matmul") else (40, 300, 300)
        self.of, self.model = steps(case)
        self.of(self.model)()
        self.bytes_held = torch.cuda.memory_allocated() - before
        if "compiled_graph" in ways:
            self.compiled = torch.compile(self.model, dynamic=False)
            with torch._inductor.config.patch(freezing=not self.trains):
                self.of(self.compiled)()

    def time(self, way, _length):
        torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = False, True
        step = self.of(self.compiled if way == "compiled_graph" else self.model)
        step()
        # A frozen model has weights of its own, which `bytes_held` leaves out.
        has_peak = way == "eager" or (way == "compiled_graph" and self.trains)
        peak = {"peakBytes": self.peak_of(step)} if has_peak else {}
        if way != "eager":
            replay = graphed(step)
            repeat(replay, *self.settling)
            return {"times": repeat(replay, 30, 100, 200), **peak}
        repeat(step, 5, 300, 500)
        return {"times": repeat(step, 3, 3, 0, 20) if self.trains else repeat(step, 30, 50, 200), **peak}

    def peak_of(self, step):
        torch.cuda.reset_peak_memory_stats()
        others = torch.cuda.memory_allocated() - self.bytes_held
        step()
        return torch.cuda.max_memory_allocated() - others


class Language:
    """A token or a prompt of a Llama-shaped model in float16, such as token-1b-fp16."""

    def __init__(self, case, _ways):
        work, size, _ = case.split("-")
        self.step_for = language_peers.WORKS[work](size)

    def time(self, way, length):
        step = self.step_for(length) if way == "eager" else graphed(self.step_for(length))
        repeat(step, 5, 40, 50)
        return {"times": repeat(step, 10, 100, 100)}


def serve():
    cudnn = torch.backends.cudnn.version()
    answer(description=f"PyTorch {torch.__version__}, cuDNN {cudnn // 10000}.{cudnn // 100 % 100}.{cudnn % 100}")
    prepared = {}
    for request in map(json.loads, sys.stdin):
        try:
            case = request["case"]
            if "prepare" in request:
                kind = Language if case.split("-")[0] in language_peers.WORKS else Prepared
                prepared[case], fields = kind(case, request["prepare"]), {}
            else:
                fields = prepared[case].time(request["way"], request.get("length"))
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
            answer(**fields)
        except Exception as error:
            answer(error=repr(error)[:200])


serve()
