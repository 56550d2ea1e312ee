"""Exports a model with seeded random weights, laid out as transformers.js expects.

    python exports.py MODEL FOLDER [tiny]   writes FOLDER/onnx/model.onnx, and FOLDER/config.json for gpt2

It needs no network and no GPU. If a package is missing, it names it and exits with status 3.
"""
import os
import sys


def report_missing(error):
    print(f"Python has no {error.name or error}", file=sys.stderr)
    sys.exit(3)


# Each is imported here, so that a missing one is told apart from a failed export.
try:
    import onnxscript
    import torch
    import torch_models
    import transformers
    import works
except ImportError as error:
    report_missing(error)

OPSET = 20
OPEN = torch.export.Dim.DYNAMIC


def randomised(model):
    """Biases, norms and running statistics start as zeros and ones, which would hide a fault in applying them."""
    for name, tensor in model.state_dict().items():
        if tensor.dim() == 1 and tensor.is_floating_point():
            tensor.add_(torch.rand_like(tensor) * 0.2 - (0 if name.endswith("running_var") else 0.1))
    # Under PyTorch's default, a signal fades at each convolution until the result is little but the last bias.
    for module in model.modules():
        if isinstance(module, (torch.nn.Conv3d, torch.nn.ConvTranspose3d)):
            torch.nn.init.kaiming_normal_(module.weight)
    return model.eval()


def export(model, folder, inputs, outputs, **options):
    path = os.path.join(folder, "onnx", "model.onnx")
    torch.onnx.export(model, inputs, path, output_names=outputs, opset_version=OPSET, verbose=False,
                      external_data=False, **options)


def plain(build, example, open_axes):
    """A model from x to y."""
    def run(folder, tiny):
        shapes = ({axis: OPEN for axis in open_axes},)
        export(randomised(build(tiny)), folder, (example(tiny),), ["y"], input_names=["x"], dynamic_shapes=shapes)
    return run


class Decoder(torch.nn.Module):
    """GPT-2 with its cache as plain tensors: the keys, then the values, of each layer in turn.

    It calls the model's layers itself. transformers' caches and masks change with each release, and not all export.
    """

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, ids, mask, positions, past):
        body, heads = self.net.transformer, self.net.config.n_head
        queries = torch.arange(ids.shape[1]) + past[0].shape[2]
        visible = (torch.arange(mask.shape[1]) <= queries.unsqueeze(1)) & mask.bool().view(1, 1, 1, -1)
        x = body.wte(ids) + body.wpe(positions)
        present = []
        for layer, block in enumerate(body.h):
            parts = block.attn.c_attn(block.ln_1(x)).split(x.shape[2], 2)
            q, k, v = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in parts)
            present += [torch.cat([past[2 * layer], k], 2), torch.cat([past[2 * layer + 1], v], 2)]
            mixed = torch.nn.functional.scaled_dot_product_attention(q, *present[-2:], visible)
            x = x + block.attn.c_proj(mixed.transpose(1, 2).flatten(2))
            x = x + block.mlp(block.ln_2(x))
        return self.net.lm_head(body.ln_f(x)), *present


def gpt2(folder, tiny):
    net = torch_models.gpt2(tiny)
    config = net.config
    config.to_json_file(os.path.join(folder, "config.json"))
    parts = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]
    past = [torch.randn(1, config.n_head, 5, config.n_embd // config.n_head) for _ in parts]
    inputs = (torch.tensor([[1, 2, 3]]), torch.ones(1, 8, dtype=torch.long), torch.tensor([[5, 6, 7]]), past)
    decoder = Decoder(net).eval()
    ids = inputs[0]
    logits = decoder(ids, torch.ones_like(ids), torch.tensor([[0, 1, 2]]), [part[:, :, :0] for part in past])[0]
    torch.testing.assert_close(logits, net(ids).logits, rtol=1e-3, atol=1e-3)
    export(randomised(decoder), folder, inputs, ["logits", *(f"present.{part}" for part in parts)],
           input_names=["input_ids", "attention_mask", "position_ids", *(f"past_key_values.{part}" for part in parts)],
           dynamic_shapes=({1: OPEN}, {1: OPEN}, {1: OPEN}, [{2: OPEN} for _ in parts]))


def segmentation(folder, tiny):
    """Each convolution is scaled to give results of one size, so that the image's signal neither fades nor grows."""
    def rescale(convolution, _, result):
        size = result.square().mean().sqrt() / 0.5
        for parameter in convolution.parameters():
            parameter.div_(size)
        return result / size

    model, x = randomised(torch_models.Segmenter()), torch.rand(1, 3, 352, 416) * 4 - 2
    # A residual branch is small in a trained network, which keeps rounding errors from growing.
    for block in model.modules():
        if getattr(block, "use_res_connect", False):
            block.block[-1][1].weight.mul_(0.3)
    hooks = [each.register_forward_hook(rescale) for each in model.modules() if isinstance(each, torch.nn.Conv2d)]
    model(x)
    for hook in hooks:
        hook.remove()
    export(model, folder, (x,), ["y"], input_names=["x"], dynamic_shapes=({2: OPEN, 3: OPEN},))


def seeded(name, precision):
    """A benchmark's model, with the weights and the dtype that Sinter's tensor API is given."""
    def run(folder, tiny):
        model, x = works.model_of("tiny_" * tiny + name, 1 if name == "unet3d" else 2)
        dtype = works.DTYPES[precision]
        x, shapes = x.to(dtype) if x.is_floating_point() else x, None if name == "unet3d" else ({0: OPEN},)
        export(works.seeded(model).to(dtype).eval(), folder, (x,), ["y"], input_names=["x"], dynamic_shapes=shapes)
    return run


def quantized(name, precision):
    """Such a model in INT8 QDQ form, calibrated on other inputs than the benchmark's."""
    def run(folder, tiny):
        try:
            import quantization
        except ImportError as error:
            report_missing(error)
        seeded(name, precision)(folder, tiny)
        x = works.model_of("tiny_" * tiny + name, 8, seed=3)[1]
        quantization.to_int8(os.path.join(folder, "onnx", "model.onnx"), x.numpy())
    return run


MODELS = {
    "seeded_resnet50_tf32_int8": quantized("resnet50", "tf32"),
    "seeded_bert_fp16_int8": quantized("bert", "fp16"),
    **{f"seeded_{name}_{precision}": seeded(name, precision) for name in works.MODELS for precision in works.DTYPES},
    "bert": plain(torch_models.Bert, lambda tiny: torch.randint(0, 30000, (2, 16)), [0, 1]),
    "vit": plain(torch_models.Vit, lambda tiny: torch.randn(2, 3, *[32 if tiny else 224] * 2), [0]),
    "unet3d": plain(torch_models.UNet3d, lambda tiny: torch.randn(1, 1, *[16 if tiny else 64] * 3), []),
    "lstm": plain(torch_models.Lstm, lambda tiny: torch.randn(8, 10 if tiny else 100, 256), []),
    "gpt2": gpt2,
    "segmentation": segmentation,
}

name, folder, *size = sys.argv[1:]
os.makedirs(os.path.join(folder, "onnx"), exist_ok=True)
# Exports run side by side.
torch.set_num_threads(2)
torch.manual_seed(0)
with torch.no_grad():
    MODELS[name](folder, size == ["tiny"])
