"""Stores what each layer gives in PyTorch, in double precision, for tests/layers/layers_test.cpp.

Each layer is written from its equations in docs/layers.md. Its first argument is the prefix of its parameters'
names, from which their values are made up.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from stored_outputs import made_up, write_outputs
from torch import Tensor

# The parameters of the layer in hand, made on first use. Clear it between layers.
PARAMETERS: dict[str, Tensor] = {}


def parameter(name: str, *shape: int) -> Tensor:
    """Made up so that activations stay near 1, and so that no layer is the identity."""
    values = made_up(name, *shape)
    if name.endswith("weight") and len(shape) > 1:
        values *= math.sqrt(3 / math.prod(shape[1:]))
    else:
        values = values / 2 + (1 if name.endswith(("weight", "running_var", "alpha")) else 0)
    return PARAMETERS.setdefault(name, values)


def linear(p: str, x: Tensor, out: int, bias: bool = True) -> Tensor:
    y = x @ parameter(p + "weight", out, x.shape[-1]).T
    return y + parameter(p + "bias", out) if bias else y


def layer_norm(p: str, x: Tensor) -> Tensor:
    dim = x.shape[-1]
    return F.layer_norm(x, [dim], parameter(p + "weight", dim), parameter(p + "bias", dim), 1e-5)


def conv(p: str, x: Tensor, out: int, kernel: int, stride: int, pad: int, groups: int, bias: bool) -> Tensor:
    weight = parameter(p + "weight", out, x.shape[1] // groups, kernel, kernel)
    return F.conv2d(x, weight, parameter(p + "bias", out) if bias else None, stride, pad, groups=groups)


def batch_norm(p: str, x: Tensor) -> Tensor:
    mean, variance, gain, bias = (
        parameter(p + name, x.shape[1]) for name in ("running_mean", "running_var", "weight", "bias")
    )
    return F.batch_norm(x, mean, variance, gain, bias, training=gain.requires_grad, eps=1e-5)


def attend(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    parts = zip(q.chunk(heads, -1), k.chunk(heads, -1), v.chunk(heads, -1), strict=True)
    return torch.cat([(a @ b.mT / math.sqrt(a.shape[-1])).softmax(-1) @ c for a, b, c in parts], -1)


def self_attention(p: str, x: Tensor, key_dim: int, value_dim: int, heads: int) -> Tensor:
    q, k = linear(p + "q.", x, key_dim), linear(p + "k.", x, key_dim)
    return attend(q, k, linear(p + "v.", x, value_dim), heads)


def multi_head_attention(p: str, x: Tensor, heads: int, head_dim: int) -> Tensor:
    q, k, v = linear(p + "qkv.", x, 3 * heads * head_dim).chunk(3, -1)
    y = attend(q, k, v, heads)
    return y if heads == 1 and head_dim == x.shape[-1] else linear(p + "proj.", y, x.shape[-1])


def mlp(p: str, x: Tensor, hidden: int) -> Tensor:
    return linear(p + "fc2.", F.gelu(linear(p + "fc1.", x, hidden)), x.shape[-1])


def encoder_block(p: str, x: Tensor, heads: int, head_dim: int, mlp_dim: int, shared: bool) -> Tensor:
    x = x + multi_head_attention(p + "attn.", layer_norm(p + "norm1.", x), heads, head_dim)
    return x + mlp(p + "mlp.", layer_norm(p + ("norm1." if shared else "norm2."), x), mlp_dim)


def patch_embedding(p: str, x: Tensor, patch: int, dim: int) -> Tensor:
    patches = conv(p + "proj.", x, dim, patch, patch, 0, 1, True).flatten(2).mT
    tokens = torch.cat([parameter("cls_token", 1, 1, dim).expand(len(x), 1, dim), patches], 1)
    return tokens + parameter("pos_embed", 1, tokens.shape[1], dim)


def stem_then_patches(x: Tensor, patch: int, stem: list[tuple[int, int]]) -> Tensor:
    """`stem` holds each convolution's width and stride."""
    x = x[..., : x.shape[2] // patch * patch, : x.shape[3] // patch * patch]
    for i, (width, stride) in enumerate(stem):
        x = batch_norm(f"stem.{i}.bn.", conv(f"stem.{i}.conv.", x, width, 3, stride, 1, 1, False)).relu()
        patch //= stride
    return patch_embedding("", x, patch, 5)


def vit(x: Tensor, patch: int, dim: int, depth: int, block: tuple[int, int, int, bool], classes: int) -> Tensor:
    x = patch_embedding("patch_embed.", x, patch, dim)
    for i in range(depth):
        x = encoder_block(f"blocks.{i}.", x, *block)
    return linear("head.", layer_norm("norm.", x[:, 0]), classes)


def se(p: str, x: Tensor, hidden: int, bias: bool = False, gain: float = 1) -> Tensor:
    z = linear(p + "fc1.", x.mean((2, 3)), hidden, bias).relu()
    return x * gain * linear(p + "fc2.", z, x.shape[1], bias).sigmoid()[:, :, None, None]


def gct(p: str, x: Tensor, mode: str = "l2", after_relu: bool = False, eps: float = 1e-5) -> Tensor:
    alpha, gamma, beta = (parameter(p + name, 1, x.shape[1], 1, 1) for name in ("alpha", "gamma", "beta"))
    if mode == "l2":
        s = alpha * (x.square().sum((2, 3), keepdim=True) + eps).sqrt()
        n = (s.square().mean(1, keepdim=True) + eps).sqrt()
    else:
        s = alpha * (x if after_relu else x.abs()).sum((2, 3), keepdim=True)
        n = s.abs().mean(1, keepdim=True) + eps
    return x * (1 + torch.tanh(gamma * s / n + beta))


def resnet(x: Tensor, gates: str) -> Tensor:
    """Two stages of one bottleneck each. No library has a GCT network to compare with."""

    def unit(p: str, x: Tensor, out: int, kernel: int, stride: int = 1) -> Tensor:
        x = gct(p + "gate.", x) if gates == "gct" else x
        return batch_norm(p + "bn.", conv(p + "conv.", x, out, kernel, stride, kernel // 2, 1, False))

    x = F.max_pool2d(unit("stem.0.", x, 7, 7, 2).relu(), 3, 2, 1)
    for stage, width in enumerate((12, 20)):
        p, stride = f"stages.{stage}.0.", stage + 1
        y = unit(p + "branch.0.", x, width // 4, 1).relu()
        y = unit(p + "branch.1.", y, width // 4, 3, stride).relu()
        y = unit(p + "branch.2.", y, width, 1)
        y = se(p + "se.", y, 8, bias=True) if gates == "se" else y
        x = (y + unit(p + "shortcut.", x, width, 1, stride)).relu()
    return linear("head.", x.mean((2, 3)), 5)


CASES: dict[str, tuple[list[int], Callable[[Tensor], Tensor]]] = {
    "linear": ([2, 3, 7], lambda x: linear("", x, 5)),
    "linear_wide": ([2, 1000], lambda x: linear("", x, 33, bias=False)),
    "layer_norm": ([2, 3, 7], partial(layer_norm, "")),
    "layer_norm_wide": ([1, 1, 1000], partial(layer_norm, "")),
    "conv": ([2, 7, 6, 5], lambda x: conv("", x, 5, 3, 1, 0, 1, True)),
    "conv_strided_grouped": ([2, 6, 9, 7], lambda x: conv("", x, 9, 3, 2, 1, 3, False)),
    "conv_depthwise_one_pixel": ([2, 7, 1, 1], lambda x: conv("", x, 7, 5, 1, 2, 7, True)),
    "batch_norm": ([2, 7, 3, 2], partial(batch_norm, "")),
    "max_pool": ([2, 7, 5, 6], lambda x: F.max_pool2d(x, 3, 2, 1)),
    "avg_pool": ([2, 7, 5, 6], lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False)),
    "global_pool": ([2, 7, 5, 6], lambda x: x.mean((2, 3))),
    "self_attention": ([4, 3, 2], lambda x: self_attention("", x, 4, 5, 1)),
    "self_attention_heads": ([2, 3, 4], lambda x: self_attention("", x, 4, 4, 2)),
    "self_attention_widths": ([2, 5, 7], lambda x: self_attention("", x, 6, 15, 3)),
    "self_attention_one_token": ([2, 1, 7], lambda x: self_attention("", x, 6, 4, 2)),
    "multi_head": ([2, 5, 7], lambda x: multi_head_attention("", x, 3, 5)),
    "multi_head_unprojected": ([2, 5, 7], lambda x: multi_head_attention("", x, 1, 7)),
    "multi_head_wide": ([2, 2, 1000], lambda x: multi_head_attention("", x, 1, 2000)),
    "mlp": ([2, 3, 7], lambda x: mlp("", x, 19)),
    "block": ([2, 5, 7], lambda x: encoder_block("", x, 2, 3, 11, False)),
    "block_shared_one_token": ([3, 1, 7], lambda x: encoder_block("", x, 2, 3, 11, True)),
    "patches": ([2, 7, 6, 9], lambda x: patch_embedding("", x, 3, 5)),
    "patches_with_remainder": ([2, 3, 9, 9], lambda x: patch_embedding("", x, 4, 5)),
    "patches_after_stem": ([2, 3, 9, 14], lambda x: stem_then_patches(x, 4, [(4, 1), (6, 2), (6, 1), (7, 2)])),
    "patches_after_short_stem": ([2, 3, 12, 12], lambda x: stem_then_patches(x, 6, [(4, 1), (7, 2)])),
    "vit": ([3, 7, 8, 8], lambda x: vit(x, 4, 10, 2, (3, 7, 13, False), 5)),
    "vit_wide": ([2, 3, 32, 32], lambda x: vit(x, 16, 1000, 1, (3, 2000, 2000, True), 7)),
    "se": ([2, 35, 3, 2], lambda x: se("", x, 2)),
    "se_narrow_one_pixel": ([3, 7, 1, 1], lambda x: se("", x, 1, bias=True, gain=2)),
    "se_biased": ([2, 7, 3, 5], lambda x: se("", x, 3, bias=True)),
    "gct_l2": ([2, 7, 3, 5], partial(gct, "")),
    "gct_l2_one_pixel": ([2, 7, 1, 1], partial(gct, "", eps=0.25)),
    "gct_l1": ([2, 7, 3, 5], partial(gct, "", mode="l1", eps=0.25)),
    "gct_l1_after_relu": ([2, 7, 3, 5], partial(gct, "", mode="l1", after_relu=True)),
    "gct_resnet": ([2, 3, 29, 22], partial(resnet, gates="gct")),
}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    outputs = {}
    for name, (shape, layer) in CASES.items():
        PARAMETERS.clear()
        outputs[name] = layer(made_up("input", *shape))
    write_outputs(folder / "outputs.txt", outputs)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
