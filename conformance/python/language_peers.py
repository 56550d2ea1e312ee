"""The language section's Llama-shaped models in PyTorch, in float16, with random weights."""
import torch
import torch._inductor.config
from torch import nn
from torch.nn import functional as F

# Layers, width, the MLP's width, heads, key-value heads and vocabulary, as in src/language/models/architectures.ts.
SIZES = {"tiny": (2, 64, 128, 4, 2, 1024), "135m": (30, 576, 1536, 9, 3, 49152), "1b": (16, 2048, 8192, 32, 8, 128256)}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Layer(nn.Module):
    def __init__(self, width, hidden, heads, kv_heads, capacity):
        super().__init__()
        self.head = width // heads
        self.parts = [width, kv_heads * self.head, kv_heads * self.head]
        self.norm1, self.norm2 = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        shapes = [(width, sum(self.parts)), (width, width), (width, hidden), (width, hidden), (hidden, width)]
        self.qkv, self.out, self.gate, self.up, self.down = (nn.Linear(*shape, bias=False) for shape in shapes)
        self.keys, self.values = (nn.Buffer(torch.zeros(1, kv_heads, capacity, self.head)) for _ in range(2))

    def forward(self, x, cos, sin, position=None, mask=None):
        """A prompt, or with a position and a mask one token over the static cache."""
        def rotate(t):
            return t * cos + torch.cat([-t[..., self.head // 2:], t[..., :self.head // 2]], -1) * sin
        parts = self.qkv(self.norm1(x)).split(self.parts, -1)
        q, k, v = (part.view(1, x.shape[1], -1, self.head).transpose(1, 2) for part in parts)
        if position is None:
            mixed = F.scaled_dot_product_attention(rotate(q), rotate(k), v, is_causal=True, enable_gqa=True)
        else:
            self.keys[:, :, position], self.values[:, :, position] = rotate(k), v
            with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
                mixed = F.scaled_dot_product_attention(rotate(q), self.keys, self.values, mask, enable_gqa=True)
        x = x + self.out(mixed.transpose(1, 2).reshape(x.shape))
        normed = self.norm2(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


class Llama(nn.Module):
    def __init__(self, size, capacity):
        super().__init__()
        layers, width, hidden, heads, kv_heads, vocabulary = SIZES[size]
        self.stack = nn.ModuleList(Layer(width, hidden, heads, kv_heads, capacity) for _ in range(layers))
        self.embed, self.norm = nn.Embedding(vocabulary, width), nn.RMSNorm(width, 1e-5)
        self.logits = nn.Linear(width, vocabulary, bias=False)
        self.tables = nn.Buffer(torch.rand(2, capacity, width // heads))
        self.places = nn.Buffer(torch.arange(capacity))

    def forward(self, ids, position=None):
        """The greedy token. Only the last position's logits are computed."""
        if position is None:
            rest = (self.tables[0, :ids.shape[1]], self.tables[1, :ids.shape[1]])
        else:
            rest = (self.tables[0, position], self.tables[1, position], position, (self.places <= position).view(1, 1, 1, -1))
        x = self.embed(ids)
        for layer in self.stack:
            x = layer(x, *rest)
        return self.logits(self.norm(x[:, -1:])).argmax(-1)


def token(size):
    """A compiled token after 200 others, with a static cache of 512."""
    # This makes Inductor write its own matrix-vector kernels.
    with torch._inductor.config.patch(coordinate_descent_tuning=True):
        with torch.device(DEVICE):
            model, ids, position = Llama(size, 512).half(), torch.tensor([[5]]), torch.tensor([200])
        compiled = torch.compile(model, dynamic=False)
        step = torch.no_grad()(lambda: compiled(ids, position))
        step()
    return lambda _length: step


def prompt(size):
    """An eager prompt, whose next token is brought to the host."""
    with torch.device(DEVICE):
        model = Llama(size, 2048).half()

    def step_for(length):
        ids = torch.randint(0, 1000, (1, length), device=DEVICE)
        return torch.no_grad()(lambda: model(ids).item())
    step_for(16)()
    return step_for


WORKS = {"token": token, "prompt": prompt}
