"""Exports a few models with both of PyTorch's exporters, each with inputs and PyTorch's own outputs.
It runs in the environment that has PyTorch, in the folder to write to."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(8, 6, batch_first=True, bidirectional=True)

    def forward(self, x):
        return self.gru(self.lstm(x)[0])[0]


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 1, enable_nested_tensor=False)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x):
        later = torch.ones(6, 6, dtype=torch.bool).triu(1)
        x, is_padding = self.encoder(x, later, is_causal=True), x[..., 0] > 0.9
        is_padding = is_padding & (torch.arange(6) > 0)
        return functional.normalize(self.attention(x, x, x, is_padding)[0], dim=-1)


def image():
    return nn.Sequential(
        nn.Conv2d(3, 8, (3, 2), padding="same", dilation=(2, 3)),
        nn.GroupNorm(2, 8),
        nn.Mish(),
        nn.PixelShuffle(2),
    )


torch.manual_seed(0)
for make, shape in ((Recurrent, (6, 8)), (Transformer, (6, 8)), (image, (3, 7, 9))):
    model, inputs, name = make().eval(), torch.randn(4, *shape), make.__name__.lower()
    np.savez(name, inputs=inputs.numpy(), outputs=model(inputs).detach().numpy())
    for exporter in ("dynamo", "torchscript"):
        torch.onnx.export(
            model, (inputs[:1],), f"{name}_{exporter}.onnx", dynamo=exporter == "dynamo"
        )
