"""Layers, and networks of your own.

Images are [batch, channels, height, width], tokens are [batch, tokens, width], and weights have PyTorch's layouts.
"""

from foveal._value import Parameter, attention, concat, linear
from foveal.nn._layers import (
    AttentionPool,
    AvgPool2d,
    BatchNorm2d,
    Conv2d,
    EncoderBlock,
    GatedChannelTransform,
    GlobalAvgPool2d,
    LayerNorm,
    LayerScale,
    Linear,
    MaxPool2d,
    Mlp,
    MultiHeadAttention,
    PatchEmbedding,
    ResNet,
    SelfAttention,
    SqueezeExcitation,
    VisionTransformer,
)
from foveal.nn._module import Module, Sequential

__all__ = [
    "AttentionPool",
    "AvgPool2d",
    "BatchNorm2d",
    "Conv2d",
    "EncoderBlock",
    "GatedChannelTransform",
    "GlobalAvgPool2d",
    "LayerNorm",
    "LayerScale",
    "Linear",
    "MaxPool2d",
    "Mlp",
    "Module",
    "MultiHeadAttention",
    "Parameter",
    "PatchEmbedding",
    "ResNet",
    "SelfAttention",
    "Sequential",
    "SqueezeExcitation",
    "VisionTransformer",
    "attention",
    "concat",
    "linear",
]
