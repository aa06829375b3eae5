"""The layers and networks that the library defines."""

import copy
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from foveal import _core
from foveal._arrays import Array, Floats
from foveal._options import Device, Gates, Size
from foveal._value import Value, node_of
from foveal.nn._module import Entry, Module


def _sides(size: Size) -> tuple[int, int]:
    height, width = size if isinstance(size, Sequence) else (size, size)
    return height, width


class _Layer(Module):
    """Made by the function of the compiled module that is named after it."""

    def __init__(self, kind: str, *arguments: object) -> None:
        self._recipe = (kind, arguments)
        self._native = self._build()

    def _build(self) -> _core.Module:
        kind, arguments = self._recipe
        try:
            layer: _core.Module = getattr(_core, kind)(*arguments)
        except TypeError:
            raise TypeError(f"{kind}: one of the arguments {arguments} has the wrong type") from None
        return layer

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_native": {name: parameter.values() for name, parameter, _ in self._own_entries()}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._native = self._build()
        self._native.load_state(state["_native"])

    def _own_entries(self) -> list[Entry]:
        return self._native.entries()

    def forward(self, x: Value) -> Value:
        """As the class describes."""
        return Value(self._native.trace(node_of(x)))


class Linear(_Layer):
    """x Wᵀ + b over the last axis. Parameters: `weight` [out, in] and `bias`."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__("Linear", in_features, out_features, bias)


class LayerNorm(_Layer):
    """Normalises the last axis. Parameters: `weight` and `bias`."""

    def __init__(self, dim: int, eps: float = 1e-5) -> None:
        super().__init__("LayerNorm", dim, eps)


class LayerScale(_Layer):
    """γ x over the last axis. Parameter: `gamma`."""

    def __init__(self, dim: int, initial_value: float) -> None:
        super().__init__("LayerScale", dim, initial_value)


class Conv2d(_Layer):
    """Cross-correlation, padded with zeros. Parameters: `weight` [out, in / groups, kernel, kernel] and `bias`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
        *,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__("Conv2d", in_channels, out_channels, kernel_size, stride, padding, groups, bias)


class BatchNorm2d(_Layer):
    """Normalises each channel. Parameters: `weight` and `bias`. Statistics: `running_mean` and `running_var`."""

    def __init__(self, channels: int, eps: float = 1e-5) -> None:
        super().__init__("BatchNorm2d", channels, eps)


class MaxPool2d(_Layer):
    """Each window's maximum. The stride defaults to the kernel's size."""

    def __init__(
        self, kernel_size: int, stride: int | None = None, padding: int = 0, *, ceil_mode: bool = False
    ) -> None:
        super().__init__("MaxPool2d", kernel_size, kernel_size if stride is None else stride, padding, ceil_mode)


class AvgPool2d(_Layer):
    """Each window's mean, in which padding takes no part. The stride defaults to the kernel's size."""

    def __init__(
        self, kernel_size: int, stride: int | None = None, padding: int = 0, *, ceil_mode: bool = False
    ) -> None:
        super().__init__("AvgPool2d", kernel_size, kernel_size if stride is None else stride, padding, ceil_mode)


class GlobalAvgPool2d(_Layer):
    """The mean over height and width, as [batch, channels]."""

    def __init__(self) -> None:
        super().__init__("GlobalAvgPool2d")


class SelfAttention(_Layer):
    """softmax(Q Kᵀ / √(key_dim / heads)) V for each head, with no output projection.

    Maps [batch, tokens, dim] to [batch, tokens, value_dim]. Children: `q`, `k` and `v`.
    """

    def __init__(self, dim: int, key_dim: int, value_dim: int, heads: int = 1) -> None:
        super().__init__("SelfAttention", dim, key_dim, value_dim, heads)


class MultiHeadAttention(_Layer):
    """Attention over [batch, tokens, dim], which keeps that shape.

    `qkv` projects to Q, K and V, in that order and by head within each. `proj` leads back to dim, and is absent for
    one head as wide as dim.
    """

    def __init__(self, dim: int, heads: int, head_dim: int, dropout: float = 0) -> None:
        super().__init__("MultiHeadAttention", dim, heads, head_dim, dropout)


class PatchEmbedding(_Layer):
    """Turns images into a class token and patches, with their positions added.

    Parameters: `proj.weight` [dim, channels, patch, patch], `proj.bias`, `cls_token` and `pos_embed`.
    """

    def __init__(
        self,
        image_size: Size,
        patch_size: int,
        dim: int,
        channels: int = 3,
        dropout: float = 0,
        embed_std: float = 0.02,
    ) -> None:
        super().__init__("PatchEmbedding", *_sides(image_size), patch_size, dim, channels, dropout, embed_std)


class Mlp(_Layer):
    """fc2(gelu(fc1(x))) over the last axis. In training, dropout follows the activation and `fc2`."""

    def __init__(self, dim: int, hidden: int, dropout: float = 0) -> None:
        super().__init__("Mlp", dim, hidden, dropout)


class EncoderBlock(_Layer):
    """x += attn(norm1(x)); x += mlp(norm2(x)). With `shared_norm` there is no `norm2`, and `norm1` serves both."""

    def __init__(
        self, dim: int, heads: int, head_dim: int, mlp_dim: int, dropout: float = 0, shared_norm: bool = False
    ) -> None:
        super().__init__("EncoderBlock", dim, heads, head_dim, mlp_dim, dropout, shared_norm)


class AttentionPool(_Layer):
    """SigLIP's pooling, from [batch, tokens, dim] to [batch, dim], in which a learned `probe` attends to the tokens."""

    def __init__(self, dim: int, heads: int, mlp_dim: int) -> None:
        super().__init__("AttentionPool", dim, heads, mlp_dim)


class SqueezeExcitation(_Layer):
    """x · gain · sigmoid(fc2(relu(fc1(z)))), where z is the mean of x over height and width.

    The hidden width is channels // reduction, and at least 1.
    """

    def __init__(self, channels: int, reduction: int = 16, bias: bool = False, gain: float = 1) -> None:
        super().__init__("SqueezeExcitation", channels, reduction, bias, gain)


class GatedChannelTransform(_Layer):
    """x · (1 + tanh(γ · s / n + β)), where s is α times each channel's norm, and n is that norm's mean over channels.

    `after_relu` promises that x ≥ 0. `alpha`, `gamma` and `beta` are [1, channels, 1, 1], and start as the identity.
    """

    def __init__(
        self, channels: int, eps: float = 1e-5, mode: Literal["l2", "l1"] = "l2", after_relu: bool = False
    ) -> None:
        super().__init__("GatedChannelTransform", channels, eps, mode, after_relu)


class _Classifier(_Layer):
    def predict(self, pixels: Array, *, precision: int = 32, threads: int = 0, device: Device = "cpu") -> Floats:
        """The softmax of the logits."""
        logits = self(pixels, precision=precision, threads=threads, device=device)
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
        probabilities: Floats = weights / weights.sum(axis=-1, keepdims=True)
        return probabilities


class VisionTransformer(_Classifier):
    """The Vision Transformer (Dosovitskiy et al., 2021), with timm's parameter names. It gives logits."""

    def __init__(
        self,
        image_size: Size,
        patch_size: int,
        dim: int,
        depth: int,
        heads: int,
        head_dim: int,
        mlp_dim: int,
        classes: int,
        channels: int = 3,
        dropout: float = 0,
        shared_norm: bool = False,
        embed_std: float = 0.02,
    ) -> None:
        sizes = (*_sides(image_size), patch_size, dim, depth, heads, head_dim, mlp_dim, classes, channels)
        super().__init__("VisionTransformer", *sizes, dropout, shared_norm, embed_std)


class ResNet(_Classifier):
    """The residual network (He et al., 2016) and its D, ResNeXt, SE and GCT variants. The defaults make ResNet-50.

    Args:
        depths: Each stage's number of blocks.
        widths: The width of their outputs.
        stem: One width makes a 7×7 convolution. Several make as many 3×3 convolutions.
        gates: "se" ends each residual branch with a gate, and "gct" puts one before every convolution.
    """

    _added: tuple[Gates, ...] = ()

    def __init__(
        self,
        block: Literal["basic", "bottleneck"] = "bottleneck",
        depths: Sequence[int] = (3, 4, 6, 3),
        widths: Sequence[int] = (256, 512, 1024, 2048),
        stem: int | Sequence[int] = 64,
        gates: Gates = "none",
        classes: int = 1000,
        channels: int = 3,
        *,
        dropout: float = 0,
        drop_path: float = 0,
        groups: int = 1,
        base_width: int = 64,
        average_shortcut: bool = False,
    ) -> None:
        stem = stem if isinstance(stem, Sequence) else (stem,)
        variant = (dropout, drop_path, groups, base_width, average_shortcut)
        super().__init__("ResNet", block, depths, widths, stem, gates, classes, channels, *variant)

    def _build(self) -> _core.Module:
        native = super()._build()
        for gates in self._added:
            native = native.with_gates(gates)
        return native

    def with_gates(self, gates: Literal["se", "gct"]) -> Self:
        """A copy of this network, plus gates that leave its output unchanged."""
        gated = copy.deepcopy(self)
        gated._native = gated._native.with_gates(gates)
        gated._added += (gates,)
        return gated
