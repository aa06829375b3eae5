"""The networks and layers in PyTorch, as their users would write them."""

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn


class TimmClassifier(nn.Module):
    """Gives the logits and then the embedding in one row, so that every peer has a single output."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> Tensor:
        embedding = self.model.forward_head(self.model.forward_features(pixels), pre_logits=True)
        return torch.cat([self.model.get_classifier()(embedding), embedding], 1)


class TransformersModel(nn.Module):
    """As TimmClassifier, with no logits if there is no classifier."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.backbone = model.base_model
        self.classifier = getattr(model, "classifier", None)

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.backbone(pixels).last_hidden_state
        embedding = features[:, 0] if features.dim() == 3 else features.mean((2, 3))
        return embedding if self.classifier is None else torch.cat([self.classifier(embedding), embedding], 1)


class SqueezeExcitation(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(channels, channels // 16, bias=False)
        self.fc2 = nn.Linear(channels // 16, channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.fc2(self.fc1(x.mean((2, 3))).relu()).sigmoid()[:, :, None, None]


class GatedChannelTransform(nn.Module):
    """Starts a little off the identity, which a compiler could otherwise remove."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.alpha, self.gamma, self.beta = (
            nn.Parameter(torch.randn(1, channels, 1, 1) / 50 + start) for start in (1, 0, 0)
        )

    def forward(self, x: Tensor) -> Tensor:
        s = self.alpha * ((x * x).sum((2, 3), keepdim=True) + 1e-5).sqrt()
        n = ((s * s).mean(1, keepdim=True) + 1e-5).sqrt()
        return x * (1 + (self.gamma * s / n + self.beta).tanh())


def attend(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    by_head = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in (q, k, v))
    return F.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)


class SelfAttention(nn.Module):
    def __init__(self, dim: int, key_dim: int, value_dim: int, heads: int) -> None:
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(dim, width) for width in (key_dim, key_dim, value_dim))
        self.heads = heads

    def forward(self, x: Tensor) -> Tensor:
        return attend(self.q(x), self.k(x), self.v(x), self.heads)


class MultiHeadAttention(nn.Module):
    def __init__(self, dim: int, heads: int, head_dim: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(dim, 3 * heads * head_dim)
        self.proj = nn.Linear(heads * head_dim, dim)
        self.heads = heads

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).chunk(3, -1)
        return self.proj(attend(q, k, v, self.heads))


class SharedNormBlock(nn.Module):
    def __init__(self, dim: int, heads: int, head_dim: int, mlp_dim: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(dim)
        self.attn = MultiHeadAttention(dim, heads, head_dim)
        self.mlp = timm.layers.Mlp(dim, mlp_dim)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn(self.norm1(x))
        return x + self.mlp(self.norm1(x))
