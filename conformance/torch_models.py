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
