"""Times each call of the Python package, small and large, against its equivalent in transformers or PyTorch.

`overhead` instead times ViT-S from Python and from C++ against `foveal bench`. Exits with 1 if a call loses, or if
an overhead is above 3%.
"""

import argparse
import io
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

import foveal
from bench import networks
from bench.contender import median_seconds, wait_until_idle
from bench.paths import BUILD, ROOT
from bench.runtimes.foveal import command as driver

VIT_B = "google/vit-base-patch16-224"
VIT_S = "timm/vit_small_patch16_224.augreg_in21k_ft_in1k"
DINO = "facebook/dinov2-small"
PHOTOS = dict(
    zip(sorted((ROOT / "examples/photos").glob("*.jpg")), ["Egyptian cat", "espresso", "missile"], strict=True)
)
MOST_OVERHEAD = 0.03

#: What is timed, Foveal's call and the peer's.
Case = tuple[str, Callable[[], object], Callable[[], object]]
ours = cache(foveal.load)


class Theirs:
    """A model of transformers, used as its documentation shows."""

    def __init__(self, name: str) -> None:
        kind = transformers.AutoModel if name == DINO else transformers.AutoModelForImageClassification
        self.network = kind.from_pretrained(name)
        self.processor = transformers.AutoImageProcessor.from_pretrained(name)

    def pixels(self, pictures: Sequence[Any]) -> torch.Tensor:
        files = [io.BytesIO(each) if isinstance(each, bytes) else each for each in pictures]
        images = [Image.open(each).convert("RGB") if isinstance(each, Path | io.BytesIO) else each for each in files]
        return self.processor(images, return_tensors="pt").pixel_values

    def run(self, pixels: torch.Tensor) -> Any:
        with torch.inference_mode():
            return self.network(pixels)

    def predict(self, pictures: Sequence[Any]) -> object:
        return self.run(self.pixels(pictures)).logits.softmax(-1).topk(5)

    def embed(self, pictures: Sequence[Any]) -> torch.Tensor:
        return self.run(self.pixels(pictures)).pooler_output


theirs = cache(Theirs)


def photos(count: int) -> list[Path]:
    return (list(PHOTOS) * count)[:count]


def class_folders(scratch: Path, count: int) -> Path:
    data = Path(tempfile.mkdtemp(dir=scratch))
    for number, photo in enumerate(photos(count)):
        (data / PHOTOS[photo]).mkdir(exist_ok=True)
        shutil.copy(photo, data / PHOTOS[photo] / f"{number}.jpg")
    return data


def load(_: Path) -> Iterator[Case]:
    start = partial(subprocess.run, check=True)
    yield (
        "import",
        partial(start, [sys.executable, "-c", "import foveal"]),
        partial(start, [sys.executable, "-c", "import torch"]),
    )

    def pair(name: str, call: str) -> Case:
        return (
            f"load {name}, then one photo",
            lambda: getattr(foveal.load(name), call)(photos(1)),
            lambda: getattr(Theirs(name), call)(photos(1)),
        )

    yield from (pair(DINO, "embed"), pair(VIT_B, "predict"))


def predict(_: Path) -> Iterator[Case]:
    for count in (1, 8):
        yield (
            f"predict, paths × {count}",
            partial(ours(VIT_B).predict, photos(count)),
            partial(theirs(VIT_B).predict, photos(count)),
        )


def embed(_: Path) -> Iterator[Case]:
    forms: dict[str, Callable[[Path], Any]] = {
        "paths": Path,
        "bytes": Path.read_bytes,
        "Pillow images": Image.open,
        "arrays": lambda path: np.array(Image.open(path)),
    }
    for form, convert in forms.items():
        for count in (1, 16):
            pictures = [convert(photo) for photo in photos(count)]
            yield f"embed, {form} × {count}", partial(ours(DINO).embed, pictures), partial(theirs(DINO).embed, pictures)


def pixels(_: Path) -> Iterator[Case]:
    for batch in (1, 16):
        x = torch.randn(batch, 3, 224, 224)
        yield f"model(pixels) × {batch}", partial(ours(DINO), x), partial(theirs(DINO).run, x)


def evaluate(scratch: Path) -> Iterator[Case]:
    for count in (3, 12):
        data = class_folders(scratch, count)
        yield (
            f"evaluate × {count}",
            partial(foveal.evaluate, ours(VIT_B), data),
            partial(theirs(VIT_B).predict, photos(count)),
        )


def their_rollout(name: str, photo: Path) -> object:
    model = theirs(name)
    model.network.requires_grad_(False).set_attn_implementation("eager")
    output = model.network(model.pixels([photo]).requires_grad_(name != DINO), output_attentions=True)
    model.network.set_attn_implementation("sdpa")
    if name == DINO:
        return output.attentions[-1][0, :, 0], torch.pca_lowrank(output.last_hidden_state[0, 1:].detach(), 3)
    gradients = torch.autograd.grad(output.logits.max(), output.attentions)
    relevance = torch.eye(gradients[0].shape[-1])
    for weights, gradient in zip(output.attentions, gradients, strict=True):
        relevance = relevance + (weights.detach() * gradient)[0].relu().mean(0) @ relevance
    return relevance[0]


def explain(_: Path) -> Iterator[Case]:
    photo = photos(1)[0]
    for name in (DINO, VIT_B):
        yield f"explain, {name}", partial(ours(name).explain, photo), partial(their_rollout, name, photo)


def their_probe(count: int, output: Path) -> None:
    model = Theirs(DINO)
    features, labels = model.embed(photos(count)).clone(), torch.arange(count) % len(PHOTOS)
    head = torch.nn.Linear(features.shape[1], len(PHOTOS))
    optimizer = torch.optim.LBFGS(head.parameters(), line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        value = torch.nn.functional.cross_entropy(head(features), labels) + 1e-3 * head.weight.square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    model.network.save_pretrained(output)


def train(scratch: Path) -> Iterator[Case]:
    probe = partial(foveal.train, output=scratch / "ours", recipe="probe", overwrite=True, verbose=False)
    for count in (6, 48):
        yield (
            f"train a probe × {count}",
            partial(probe, class_folders(scratch, count)),
            partial(their_probe, count, scratch / "theirs"),
        )


def forward(module: torch.nn.Module, x: Any) -> object:
    with torch.inference_mode():
        return module(torch.from_numpy(x)).numpy()


def layers(_: Path) -> Iterator[Case]:
    for kind, sizes, shape in [
        ("SelfAttention", (2, 4, 5, 1), (4, 3, 2)),
        ("SelfAttention", (384, 384, 384, 6), (8, 197, 384)),
        ("MultiHeadAttention", (8, 2, 4), (1, 3, 8)),
        ("MultiHeadAttention", (768, 12, 64), (4, 197, 768)),
        ("SqueezeExcitation", (16,), (1, 16, 4, 4)),
        ("SqueezeExcitation", (256,), (8, 256, 56, 56)),
        ("GatedChannelTransform", (16,), (1, 16, 4, 4)),
        ("GatedChannelTransform", (256,), (8, 256, 56, 56)),
        ("Linear", (8, 8), (1, 8)),
        ("Linear", (768, 3072), (197, 768)),
        ("LayerNorm", (8,), (1, 8)),
        ("LayerNorm", (768,), (8, 197, 768)),
        ("Conv2d", (3, 8, 3), (1, 3, 8, 8)),
        ("Conv2d", (64, 64, 3), (8, 64, 56, 56)),
    ]:
        layer = getattr(foveal.nn, kind)(*sizes)
        peer = getattr(networks if hasattr(networks, kind) else torch.nn, kind)(*sizes)
        layer.load_state_dict(peer.state_dict())
        x = torch.randn(shape).numpy()
        yield f"{kind} on {list(shape)}", partial(layer, x), partial(forward, peer, x)


def own_networks(width: int) -> tuple[foveal.nn.Module, torch.nn.Module]:
    def steps(nn: Any, gate: Any, relu: Any, pool: Sequence[Any]) -> Any:
        convolutions = [nn.Conv2d(3, width, 3), relu, gate(width), nn.Conv2d(width, width, 3), relu]
        return nn.Sequential(*convolutions, *pool, nn.Linear(width, 10))

    return (
        steps(foveal.nn, foveal.nn.GatedChannelTransform, foveal.Value.relu, [foveal.nn.GlobalAvgPool2d()]),
        steps(
            torch.nn,
            networks.GatedChannelTransform,
            torch.nn.ReLU(),
            [torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()],
        ),
    )


def their_fit(module: torch.nn.Module, x: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(module.parameters(), fused=True)
    for _ in range(2):
        for rows in torch.randperm(len(x)).split(32):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(module(x[rows]), labels[rows], label_smoothing=0.1).backward()
            torch.nn.utils.clip_grad_norm_(module.parameters(), 1)
            optimizer.step()


def own(_: Path) -> Iterator[Case]:
    for width, shape in ((8, (64, 3, 8, 8)), (64, (256, 3, 32, 32))):
        mine, peer = own_networks(width)
        x, labels = torch.randn(shape), torch.arange(shape[0]) % 10
        batch = x[: shape[0] // 8].numpy()
        yield f"own module on {list(batch.shape)}", partial(mine, batch), partial(forward, peer, batch)
        fit = partial(foveal.fit, mine, x, labels, epochs=2, batch=32, validation=0, verbose=False)
        yield f"fit, 2 epochs of {list(shape)}", fit, partial(their_fit, peer, x, labels)


def in_turns(timers: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    """Each one's median, in milliseconds."""
    times: list[list[float]] = [[] for _ in timers]
    for _ in range(rounds):
        for timer, record in zip(timers, times, strict=True):
            wait_until_idle()
            record.append(1000 * timer())
    return [statistics.median(record) for record in times]


def warm_seconds(call: Callable[[], object], seconds: float) -> float:
    call()
    return median_seconds(call, seconds)


def overhead(seconds: float, rounds: int) -> bool:
    command = [str(BUILD / "foveal"), "bench", "-m", VIT_S, "--format", "json", "--seconds", str(seconds)]
    x = torch.randn(1, 3, 224, 224).numpy()
    request = {"model": VIT_S, "shape": "1,3,224,224", "precision": 16, "threads": 0, "print": "time"}
    timers: dict[str, Callable[[], float]] = {
        "`foveal bench`": lambda: json.loads(subprocess.check_output(command))["ms_per_image"] / 1000,
        "C++": lambda: float(subprocess.check_output(driver(request), input=f"seconds={seconds}\n", text=True)),
        "Python": lambda: warm_seconds(partial(foveal.load(VIT_S), x), seconds),
    }
    times = in_turns(list(timers.values()), rounds)
    print("\n| ViT-S from | ms | Overhead |\n|---|---|---|")
    for name, ms in zip(timers, times, strict=True):
        print(f"| {name} | {ms:.2f} | {ms / times[0] - 1:+.1%} |")
    return max(times) <= times[0] * (1 + MOST_OVERHEAD)


def main() -> int:
    groups = {group.__name__: group for group in (load, predict, embed, pixels, evaluate, explain, train, layers, own)}
    parser = argparse.ArgumentParser(prog="bench/python", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(groups)} or overhead (default: all)")
    parser.add_argument("--seconds", type=float, default=1, help="for each call in each round (default: 1)")
    parser.add_argument("--rounds", type=int, default=5, help="(default: 5)")
    arguments = parser.parse_args()
    names = arguments.names or [*groups, "overhead"]
    if unknown := set(names) - {*groups, "overhead"}:
        parser.error(f"unknown: {', '.join(unknown)}")
    transformers.utils.logging.disable_progress_bar()

    passed = True
    print("| Call | Foveal, ms | Peer, ms | Times as fast |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, *calls in (case for each in names if each in groups for case in groups[each](Path(scratch))):
            mine, peer = in_turns([partial(warm_seconds, call, arguments.seconds) for call in calls], arguments.rounds)
            print(f"| {name} | {mine:.4g} | {peer:.4g} | {peer / mine:.2f}x |", flush=True)
            passed &= mine <= peer
    if "overhead" in names:
        passed &= overhead(arguments.seconds, arguments.rounds)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
