"""The PyTorch models that are exported, timed and compared with. Each has a tiny form, for the reference device."""
import torch
from torch import nn

TINY_ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}


class Bert(nn.Module):
    def __init__(self, tiny=False):
        super().__init__()
        from transformers import BertConfig, BertModel
        self.net = BertModel(BertConfig(**(TINY_ENCODER if tiny else {})), add_pooling_layer=False)

    def forward(self, x):
        return self.net(x).last_hidden_state


class Vit(nn.Module):
    def __init__(self, tiny=False):
        super().__init__()
        from transformers import ViTConfig, ViTForImageClassification
        sizes = {**TINY_ENCODER, "image_size": 32} if tiny else {}
        self.net = ViTForImageClassification(ViTConfig(num_labels=1000, **sizes))

    def forward(self, x):
        return self.net(x).logits


class UNet3d(nn.Module):
    """Four levels of two 3x3x3 convolutions with batch norm and ReLU, from 32 to 256 channels."""

    def __init__(self, tiny=False):
        super().__init__()
        widths = [(2 if tiny else 32) << level for level in range(4)]

        def block(a, b):
            return nn.Sequential(nn.Conv3d(a, b, 3, padding=1), nn.BatchNorm3d(b), nn.ReLU(),
                                 nn.Conv3d(b, b, 3, padding=1), nn.BatchNorm3d(b), nn.ReLU())

        self.down = nn.ModuleList(block(a, b) for a, b in zip([1, *widths], widths))
        self.up = nn.ModuleList(nn.ConvTranspose3d(2 * c, c, 2, 2) for c in widths[2::-1])
        self.merge = nn.ModuleList(block(2 * c, c) for c in widths[2::-1])
        self.head = nn.Conv3d(widths[0], 3, 1)

    def forward(self, x):
        skips = []
        for level in self.down[:-1]:
            x = level(x)
            skips.append(x)
            x = nn.functional.max_pool3d(x, 2)
        x = self.down[-1](x)
        for up, merge in zip(self.up, self.merge):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        return self.head(x)


class Lstm(nn.Module):
    def __init__(self, tiny=False):
        super().__init__()
        width = 16 if tiny else 512
        self.rnn, self.head = nn.LSTM(256, width, 2, batch_first=True), nn.Linear(width, 10)

    def forward(self, x):
        return self.head(self.rnn(x)[0][:, -1])


def convnet(tiny=False):
    width, features = (2, 16) if tiny else (32, 9216)
    return nn.Sequential(nn.Conv2d(1, width, 3), nn.ReLU(), nn.Conv2d(width, 2 * width, 3), nn.ReLU(), nn.MaxPool2d(2),
                         nn.Flatten(), nn.Linear(features, 128), nn.ReLU(), nn.Linear(128, 10))


def resnet50(tiny=False):
    from torchvision.models import resnet
    if not tiny:
        return resnet.resnet50()
    # torchvision cannot narrow the stem, so the tiny form keeps its first stage alone.
    net = resnet.ResNet(resnet.Bottleneck, [2, 1, 1, 1], width_per_group=4)
    net.layer2, net.layer3, net.layer4, net.fc = nn.Identity(), nn.Identity(), nn.Identity(), nn.Linear(256, 10)
    return net


def mobilenet_v2(tiny=False):
    from torchvision.models import MobileNetV2
    if not tiny:
        return MobileNetV2()
    return MobileNetV2(10, width_mult=0.25, inverted_residual_setting=[[1, 16, 1, 1], [6, 24, 2, 2], [6, 32, 1, 2]])


def efficientnet_b0(tiny=False):
    from torchvision.models import efficientnet
    if not tiny:
        return efficientnet.efficientnet_b0()
    stages = [efficientnet.MBConvConfig(expansion, 3, stride, 8, 8, count)
              for expansion, stride, count in ((1, 1, 1), (6, 2, 2), (6, 2, 1))]
    return efficientnet.EfficientNet(stages, 0, num_classes=10, last_channel=1280)


def convnext_tiny(tiny=False):
    from torchvision.models import convnext
    if not tiny:
        return convnext.convnext_tiny()
    return convnext.ConvNeXt([convnext.CNBlockConfig(8, 16, 1), convnext.CNBlockConfig(16, None, 2)], num_classes=10)


class GptBlock(nn.Module):
    def __init__(self, width, heads, inner):
        super().__init__()
        self.heads = heads
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, inner), nn.Linear(inner, width)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x):
        q, k, v = self.qkv(self.norm1(x)).view(*x.shape[:2], 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).reshape(x.shape))
        return x + self.down(nn.functional.gelu(self.up(self.norm2(x))))


class Gpt(nn.Module):
    """GPT-2 small for training: a row of logits for each token, by the embeddings' own weights."""

    def __init__(self, tiny=False):
        super().__init__()
        vocabulary, length, width, heads, inner, layers = (131, 16, 32, 4, 64, 2) if tiny else (50257, 1024, 768, 12, 3072, 12)
        self.words, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        self.blocks = nn.Sequential(*(GptBlock(width, heads, inner) for _ in range(layers)), nn.LayerNorm(width))

    def forward(self, tokens):
        x = self.blocks(self.words(tokens) + self.positions.weight)
        return nn.functional.linear(x, self.words.weight).flatten(0, 1)


class Segmenter(nn.Module):
    """DeepLabV3 on MobileNetV3-Large: two classes' scores for each pixel of an image of any size."""

    def __init__(self):
        super().__init__()
        from torchvision.models.segmentation import deeplabv3_mobilenet_v3_large
        self.net = deeplabv3_mobilenet_v3_large(weights=None, weights_backbone=None, num_classes=2)

    def forward(self, x):
        return self.net(x)["out"]


def gpt2(tiny=False):
    from transformers import GPT2Config, GPT2LMHeadModel
    return GPT2LMHeadModel(GPT2Config(**({"n_embd": 32, "n_layer": 2, "n_head": 4} if tiny else {})))
