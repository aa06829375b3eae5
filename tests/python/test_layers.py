"""The layers against their equations in NumPy, and modules written in Python."""

import copy
import gc
import inspect
import math
import pickle
import weakref
from functools import partial

import numpy as np
import pytest

import foveal
from foveal import nn

close = partial(np.testing.assert_allclose, rtol=2e-4, atol=2e-5)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def randomised(layer):
    state = {name: normal(*old.shape, seed=i) / 2 for i, (name, old) in enumerate(layer.state_dict().items())}
    layer.load_state_dict(state)
    return state


def dense(w, name, x):
    return x @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def attend(q, k, v, heads):
    parts = zip(*(np.split(each, heads, axis=-1) for each in (q, k, v)), strict=True)
    return np.concatenate([softmax(q @ k.swapaxes(1, 2) / math.sqrt(q.shape[-1])) @ v for q, k, v in parts], -1)


def multi_head(w, x, heads, at=""):
    return dense(w, at + "proj", attend(*np.split(dense(w, at + "qkv", x), 3, axis=-1), heads))


def norm(w, at, x, eps=1e-5):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) * w[at + "weight"] + w[at + "bias"]


def mlp(w, x, at=""):
    hidden = dense(w, at + "fc1", x)
    return dense(w, at + "fc2", hidden * (1 + np.vectorize(math.erf)(hidden / math.sqrt(2))) / 2)


def block(w, x, at="", second="norm2."):
    x = x + multi_head(w, norm(w, at + "norm1.", x), 2, at + "attn.")
    return x + mlp(w, norm(w, at + second, x), at + "mlp.")


def windows(x, size, stride):
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), (2, 3))[:, :, ::stride, ::stride]


def convolve(w, x, stride, at=""):
    weight = w[at + "weight"]
    return np.einsum("bchwij,ocij->bhwo", windows(x, weight.shape[2], stride), weight) + w.get(at + "bias", 0)


def patches(w, x, at=""):
    tokens = convolve(w, x, 2, at + "proj.").reshape(len(x), -1, 6)
    return np.concatenate([w["cls_token"].repeat(len(x), 0), tokens], 1) + w["pos_embed"]


def vit(w, x):
    return dense(w, "head", norm(w, "norm.", block(w, patches(w, x, "patch_embed."), "blocks.0.", "norm1."))[:, 0])


def excite(w, x):
    return x * 2 / (1 + np.exp(-dense(w, "fc2", dense(w, "fc1", x.mean((2, 3))).clip(0))))[..., None, None]


def transform(w, x, power):
    s = w["alpha"] * ((abs(x) ** power).sum((2, 3), keepdims=True) + 0.1 * (power - 1)) ** (1 / power)
    return x * (
        1 + np.tanh(w["gamma"] * s / ((abs(s) ** power).mean(1, keepdims=True) + 0.1) ** (1 / power) + w["beta"])
    )


TOKENS, MAPS = normal(2, 5, 6), normal(2, 4, 4, 6)
PADDED = np.pad(MAPS, [(0, 0), (0, 0), (1, 1), (1, 1)])
VIT = {"image_size": (4, 6), "patch_size": 2, "dim": 6, "channels": 4, "dropout": 0.3}
BLOCK = {"heads": 2, "head_dim": 4, "mlp_dim": 7}
CASES = [
    (nn.Linear(6, 3, bias=False), TOKENS, lambda w, x: x @ w["weight"].T),
    (nn.LayerNorm(6, eps=0.1), TOKENS, lambda w, x: norm(w, "", x, 0.1)),
    (nn.LayerScale(6, 0.1), TOKENS, lambda w, x: x * w["gamma"]),
    (nn.Conv2d(4, 5, 3, stride=2, padding=1), MAPS, lambda w, _: convolve(w, PADDED, 2).transpose(0, 3, 1, 2)),
    (nn.MaxPool2d(2), MAPS, lambda _, x: windows(x, 2, 2).max((4, 5))),
    (nn.AvgPool2d(3, stride=1), MAPS, lambda _, x: windows(x, 3, 1).mean((4, 5))),
    (nn.GlobalAvgPool2d(), MAPS, lambda _, x: x.mean((2, 3))),
    (
        nn.SelfAttention(dim=6, key_dim=4, value_dim=10, heads=2),
        TOKENS,
        lambda w, x: attend(*(dense(w, n, x) for n in "qkv"), 2),
    ),
    (nn.MultiHeadAttention(dim=6, heads=3, head_dim=4, dropout=0.5), TOKENS, partial(multi_head, heads=3)),
    (nn.Mlp(dim=6, hidden=9, dropout=0.5), TOKENS, mlp),
    (nn.EncoderBlock(dim=6, **BLOCK, dropout=0.1, shared_norm=False), TOKENS, block),
    (nn.PatchEmbedding(**VIT), MAPS, patches),
    (nn.VisionTransformer(**VIT, **BLOCK, depth=1, classes=3, shared_norm=True, embed_std=1), MAPS, vit),
    (nn.SqueezeExcitation(channels=4, reduction=2, bias=True, gain=2), MAPS, excite),
    (nn.GatedChannelTransform(channels=4, eps=0.1), MAPS, partial(transform, power=2)),
    (nn.GatedChannelTransform(4, eps=0.1, mode="l1", after_relu=True), abs(MAPS), partial(transform, power=1)),
]


@pytest.mark.parametrize(("layer", "x", "equations"), CASES, ids=[type(case[0]).__name__ for case in CASES])
def test_a_layer_follows_its_equations(layer, x, equations):
    expected = equations(randomised(layer), x)
    close(layer(x), expected)
    close(layer(np.asfortranarray(x), precision=16, threads=1), expected, atol=0.01)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(layer))(x), layer(x))


def test_batch_norm_takes_pytorchs_state():
    layer = nn.BatchNorm2d(4, eps=1)
    values = {"weight": 3, "bias": 1, "running_mean": 2, "running_var": 3}
    layer.load_state_dict({name: np.full(4, value) for name, value in values.items()} | {"num_batches_tracked": 7})
    close(layer(MAPS), (MAPS - 2) / 2 * 3 + 1)
    assert layer.parameter_count() == 8


def test_the_networks_have_their_published_sizes():
    assert nn.ResNet().parameter_count() == 25_557_032
    assert nn.VisionTransformer(224, 16, 1000, 3, 3, 2000, 2000, 2, shared_norm=True).parameter_count() == 85_043_002
    assert nn.AttentionPool(6, 2, 7)(TOKENS).shape == (2, 6)


@pytest.mark.parametrize("gates", ["se", "gct"])
def test_added_gates_leave_the_output_unchanged(gates):
    plain = nn.ResNet("basic", depths=[1, 1], widths=[8, 16], stem=8, classes=3, channels=4)
    gated = copy.deepcopy(plain.with_gates(gates))
    assert gated.parameter_count() > plain.parameter_count()
    close(gated.predict(MAPS), softmax(plain(MAPS)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (2 - x) * x / (x * x + 1) + 3 / (1 + abs(-x)),
        lambda x: normal(6) * x - normal(5, 1),
        lambda x: x[:, 0] + x[..., -1, :] * x[1, None, 2],
        lambda x: x[:, 1:-1, :4].reshape(2, -1),
        lambda x: x.sum((0, 2)) + x.mean() + x.mean(-1, keepdims=True).sum(axis=0),
    ],
)
def test_values_behave_as_arrays_do(function):
    close(nn.Sequential(function)(TOKENS), function(TOKENS))


@pytest.mark.parametrize(
    ("traced", "plain"),
    [
        (lambda x: x.permute(2, 0, 1).flatten(1), lambda x: x.transpose(2, 0, 1).reshape(6, 10)),
        (lambda x: x.relu() + x.tanh() + x.square().sqrt(), lambda x: x.clip(0) + np.tanh(x) + abs(x)),
        (lambda x: x.silu() + x.sigmoid() + x.softplus(), lambda x: (x + 1) / (1 + np.exp(-x)) + np.logaddexp(x, 0)),
        (
            lambda x: x.softmax() + x.log_softmax().dropout(0.5).drop_path(0.5),
            lambda x: softmax(x) + np.log(softmax(x)),
        ),
        (lambda x: nn.concat([x, x[:1, :1].broadcast_to(2, 1, 6)], 1), lambda x: np.hstack([x, x[[0, 0], :1]])),
        (lambda x: nn.linear(nn.attention(x, x, x, 2), normal(3, 6)), lambda x: attend(x, x, x, 2) @ normal(3, 6).T),
    ],
)
def test_the_methods_of_values(traced, plain):
    close(nn.Sequential(traced)(TOKENS), plain(TOKENS))


class Mine(nn.Module):
    def __init__(self):
        self.gain = nn.Parameter(np.arange(6))
        self.blocks = [nn.Linear(6, 6, bias=False), {"last": nn.Sequential(foveal.Value.relu, nn.Linear(6, 2))}]
        self.again = self.blocks[0]
        self.offset = 0
        self.traces = []

    def forward(self, x):
        self.traces.append(x.shape)
        return self.blocks[1]["last"](self.again(self.gain.tanh() * x)) + self.offset


def test_a_module_gathers_its_parameters():
    module = Mine()
    w = randomised(module)
    assert list(w) == ["gain", "blocks.0.weight", "blocks.1.last.1.weight", "blocks.1.last.1.bias"]
    close(module(TOKENS), dense(w, "blocks.1.last.1", dense(w, "blocks.0", np.tanh(w["gain"]) * TOKENS).clip(0)))
    close(module.gain.numpy(), w["gain"])


def test_forward_is_traced_again_only_after_a_change():
    module = Mine()
    outer = nn.Sequential(module)
    before = outer(TOKENS)
    for x in (TOKENS[:1], TOKENS, TOKENS[:1]):
        Mine()
        outer(x)
    assert module.traces == [(2, 5, 6), (1, 5, 6)]
    module.offset = 1
    close(outer(TOKENS), before + 1)
    module.again.load_state_dict({"weight": np.zeros((6, 6))})
    assert np.ptp(outer(TOKENS), axis=1).max() == 0


def test_weights_are_saved_copied_and_seeded():
    first, second = Mine(), Mine()
    assert not np.array_equal(first(TOKENS), second(TOKENS))
    first.save_weights("mine.safetensors")
    second.load_weights("mine.safetensors")
    np.testing.assert_array_equal(first(TOKENS), second(TOKENS))
    twin = copy.deepcopy(first)
    randomised(first)
    np.testing.assert_array_equal(twin(TOKENS), second(TOKENS))
    with pytest.raises(ValueError, match=r"mine\.safetensors.*no tensor 'weight'"):
        nn.Linear(2, 2).load_weights("mine.safetensors")

    outputs = [(foveal.manual_seed(seed), Mine()(TOKENS).tobytes()) for seed in (1, 2, 1)]
    assert outputs[0] == outputs[2] != outputs[1]


def test_a_module_that_has_run_is_freed():
    module = Mine()
    module(TOKENS)
    alive = weakref.ref(module)
    del module
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nn.SelfAttention(2, 4, 5, heads=2), ValueError, "multiple of heads"),
        (lambda: nn.GatedChannelTransform(4, mode="l3"), ValueError, "l3"),
        (lambda: nn.ResNet(block="wide"), ValueError, "basic.bottleneck"),
        (lambda: nn.Linear(2.5, 3), TypeError, "Linear"),
        (lambda: nn.Linear(3, 3)(TOKENS), ValueError, r"Linear.*\[2, 5, 6\]"),
        (lambda: nn.Linear(3, 3)("text"), TypeError, "real numbers"),
        (lambda: nn.Linear(3, 3).load_state_dict({"weight": np.eye(3)}), ValueError, "bias"),
        (lambda: nn.Linear(3, 3).load_weights("missing"), FileNotFoundError, "missing"),
        (lambda: nn.Linear(3, 3).save_weights("missing/file"), FileNotFoundError, "missing"),
        (lambda: nn.Module()(TOKENS), NotImplementedError, "forward"),
        (lambda: nn.Sequential(lambda _: None)(TOKENS), TypeError, "must return a Value"),
        (lambda: nn.Sequential(lambda _: 1 / 0)(TOKENS), ZeroDivisionError, "zero"),
        (lambda: nn.Sequential(lambda x: x or x)(TOKENS), TypeError, "no contents"),
        (lambda: nn.Sequential(lambda x: -x if x.sum() == 0 else x)(TOKENS), TypeError, "no contents"),
        (lambda: nn.Linear(2**24, 2**24).state_dict(), MemoryError, "out of memory"),
        (lambda: nn.Sequential(np.asarray)(TOKENS), TypeError, "no contents"),
        (lambda: nn.Sequential(lambda x: x[2])(TOKENS), IndexError, "range"),
        (lambda: nn.Parameter([1]) + 1, ValueError, "inside a forward"),
    ],
)
def test_mistakes_raise_the_usual_exceptions(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_everything_public_has_a_docstring():
    for item in [getattr(package, name) for package in (foveal, nn) for name in package.__all__]:
        members = [each for name, each in inspect.getmembers(item, inspect.isfunction) if name[0] != "_"]
        assert all(each.__doc__ for each in (item, *members)), item
