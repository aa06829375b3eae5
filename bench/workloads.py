"""What is measured: each workload as a PyTorch module, and as the driver's arguments for the same weights."""

import hashlib
import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from PIL import Image

from bench import networks
from bench.paths import CACHE, ROOT, cached
from bench.pillow import Floats, Pipeline

RESNET = "timm/resnet50.a1_in1k"


@dataclass
class Workload:
    module: torch.nn.Module
    #: Arguments of driver.cpp.
    driver: dict[str, str]
    #: The input's. Only a model's batch may vary.
    shape: tuple[int, ...] = (1, 3, 224, 224)
    #: The checkpoint's own, from a picture to pixels. A layer has none.
    preprocess: Callable[[Image.Image], Floats] | None = None
    #: How many of the module's outputs are logits.
    classes: int = 0
    #: The accuracy contracts speak of real weights only.
    pretrained: bool = False
    #: The driver's arguments for the same network without its gates.
    ungated: dict[str, str] = field(default_factory=dict)
    #: The same as `preprocess`, without the library's overhead.
    pipeline: Pipeline | None = None
    #: The photos that calibrate the peers' 8-bit models.
    calibration: list[Path] = field(default_factory=list)
    #: What is measured unless the command line says otherwise.
    measures: tuple[str, ...] = ("latency",)
    #: If given, how many images there are at once for throughput, and how many threads.
    batch: int | None = None
    threads: int | None = None

    @property
    def is_model(self) -> bool:
        return self.preprocess is not None

    @property
    def trains(self) -> bool:
        """Whether a call is a whole optimiser step."""
        return "train" in self.driver

    @property
    def attends(self) -> bool:
        return any("Attention" in type(part).__name__ for part in self.module.modules())

    @cached_property
    def folder(self) -> Path:
        """For whatever is derived from the module. Other weights or other code get another folder."""
        digest = hashlib.sha256(repr(self.module).encode())
        for source in sorted(map(inspect.getsource, {type(part) for part in self.module.modules()})):
            digest.update(source.encode())
        for tensor in self.module.state_dict().values():
            digest.update(tensor.contiguous().numpy())
        return CACHE / digest.hexdigest()[:16]

    def random_input(self, batch: int = 1) -> Floats:
        return np.random.default_rng(0).standard_normal((batch * self.shape[0], *self.shape[1:]), np.float32)

    def hand_over(self, weights: Mapping[str, torch.Tensor]) -> "Workload":
        """Has the driver assign these parameters, which go by Foveal's names."""

        def write(folder: Path) -> None:
            for name, tensor in weights.items():
                tensor.detach().numpy().tofile(folder / name)

        return replace(self, driver={**self.driver, "weights": str(cached(self.folder / "weights", write))})


def from_transformers(name: str) -> Workload:
    classifies = transformers.AutoConfig.from_pretrained(name).architectures[0].endswith("Classification")
    model = (transformers.AutoModelForImageClassification if classifies else transformers.AutoModel).from_pretrained(
        name
    )
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    return Workload(
        networks.TransformersModel(model),
        {"model": name},
        preprocess=lambda picture: np.asarray(processor(picture)["pixel_values"][0], np.float32),
        classes=model.config.num_labels if classifies else 0,
        pretrained=True,
        pipeline=Pipeline(
            224, processor.size.get("shortest_edge"), int(processor.resample), processor.image_mean, processor.image_std
        ),
    )


def around_timm(model: torch.nn.Module, driver: dict[str, str]) -> Workload:
    config = timm.data.resolve_model_data_config(model)
    transform, size = timm.data.create_transform(**config), config["input_size"][-1]
    resample = int(Image.Resampling[config["interpolation"].upper()])
    return Workload(
        networks.TimmClassifier(model),
        driver,
        (1, 3, size, size),
        preprocess=lambda picture: np.asarray(transform(picture)),
        classes=model.num_classes,
        pipeline=Pipeline(size, int(size / config["crop_pct"]), resample, config["mean"], config["std"]),
    )


def from_timm(name: str) -> Workload:
    return replace(around_timm(timm.create_model(f"hf-hub:{name}", pretrained=True), {"model": name}), pretrained=True)


def saved(model: torch.nn.Module) -> Workload:
    """A timm model that is on no hub."""
    workload = around_timm(model, {})
    save = partial(timm.models.save_for_hf, model, safe_serialization=True)
    workload.driver["model"] = str(cached(workload.folder / "checkpoint", save))
    return workload


def with_random_weights(architecture: str) -> Workload:
    return saved(timm.create_model(architecture, num_classes=1000))


def wide_vit() -> Workload:
    file = ROOT / "bench/wide_vit.json"
    config = json.loads(file.read_text())
    dim, norm = config["dim"], torch.nn.LayerNorm
    model = timm.create_model(
        "vit_base_patch16_224", embed_dim=dim, depth=0, num_classes=config["classes"], norm_layer=norm
    )
    sizes = (dim, config["heads"], config["head_dim"], config["mlp_dim"])
    model.blocks = torch.nn.Sequential(*(networks.SharedNormBlock(*sizes) for _ in range(config["depth"])))
    return around_timm(model, {"config": str(file)}).hand_over(model.state_dict())


def varied(maker: Callable[[], Workload], **changes: Any) -> Callable[[], Workload]:
    return lambda: replace(maker(), **changes)


def se_resnet() -> Workload:
    """ResNet-50's weights, and random gates."""
    plain = from_timm(RESNET)
    model = timm.create_model("seresnet50")
    model.load_state_dict(plain.module.model.state_dict(), strict=False)
    return saved(model)


def unit_of(convolution: str) -> str:
    """Foveal's name for the unit that holds one of timm's convolutions."""
    match = re.fullmatch(r"layer(\d)\.(\d+)\.(?:conv(\d)|downsample\.0)", convolution)
    if match is None:
        return "stem.0"
    stage, block, step = match.groups()
    return f"stages.{int(stage) - 1}.{block}." + (f"branch.{int(step) - 1}" if step else "shortcut")


def gct_resnet() -> Workload:
    """ResNet-50's weights, and a random gate before every convolution."""
    plain = from_timm(RESNET)
    model, weights = plain.module.model, {}
    for name, part in list(model.named_modules()):
        if isinstance(part, torch.nn.Conv2d):
            gate = networks.GatedChannelTransform(part.in_channels)
            model.set_submodule(name, torch.nn.Sequential(gate, part))
            weights.update(gate.state_dict(prefix=f"{unit_of(name)}.gate."))
    gated = replace(plain, driver={**plain.driver, "gates": "gct"}, pretrained=False, ungated=plain.driver)
    return gated.hand_over(weights)


def layer(kind: str, sizes: tuple[int, ...], shape: tuple[int, ...]) -> Workload:
    module = getattr(networks, kind)(*sizes)
    return Workload(module, {"layer": kind, "sizes": ",".join(map(str, sizes))}, shape).hand_over(module.state_dict())


def training(maker: Callable[[], Workload], batch: int) -> Workload:
    model = maker()
    driver, shape = {**model.driver, "train": "yes"}, (batch, *model.shape[1:])
    return Workload(model.module.model, driver, shape, measures=("latency", "memory"))


def small_vit() -> Workload:
    """The two sides have different random weights."""
    model = timm.models.VisionTransformer(28, 4, 1, 10, embed_dim=128, depth=6, num_heads=4, mlp_ratio=2)
    driver = {"config": str(ROOT / "bench/small_vit.json")}
    return Workload(networks.TimmClassifier(model), driver, (1, 1, 28, 28), classes=10)


VIT_B = partial(from_transformers, "google/vit-base-patch16-224")
VIT_S = partial(from_timm, "timm/vit_small_patch16_224.augreg_in21k_ft_in1k")
VIT_TI = partial(with_random_weights, "vit_tiny_patch16_224")
SPEEDS = ("latency", "throughput")

MODELS: dict[str, Callable[[], Workload]] = {
    "vit-b": varied(VIT_B, measures=(*SPEEDS, "folder-500", "folder-12mp", "start")),
    "vit-s": varied(VIT_S, measures=SPEEDS),
    "dinov2-s": varied(partial(from_transformers, "facebook/dinov2-small"), measures=SPEEDS),
    "resnet-50": varied(partial(from_timm, RESNET), measures=SPEEDS),
    "se-resnet-50": varied(se_resnet, measures=SPEEDS),
}
WIDE: dict[str, Callable[[], Workload]] = {
    "vit-ti": VIT_TI,
    **{f"vit-ti-batch-{n}": varied(VIT_TI, batch=n, measures=("throughput",)) for n in (3, 16, 64)},
    "vit-s-1-thread": varied(VIT_S, threads=1),
    "resnet-50-1-thread": varied(partial(from_timm, RESNET), threads=1),
    "vit-s-384": partial(with_random_weights, "vit_small_patch16_384"),
    "dinov2-s-518": partial(with_random_weights, "vit_small_patch14_dinov2"),
    "wide-vit": wide_vit,
    "vit-l": partial(with_random_weights, "vit_large_patch16_224"),
}
GATES: dict[str, Callable[[], Workload]] = {"gct-resnet-50": varied(gct_resnet, measures=SPEEDS)}
TRAINING: dict[str, Callable[[], Workload]] = {
    "train-vit-s": partial(training, VIT_S, 16),
    "train-vit-b": partial(training, partial(with_random_weights, "vit_base_patch16_224"), 16),
    "train-se-resnet-50": partial(training, se_resnet, 16),
    "train-gct-resnet-50": partial(training, gct_resnet, 16),
    "train-small-vit": partial(training, small_vit, 128),
}
LAYERS: dict[str, Callable[[], Workload]] = {
    "se-small": partial(layer, "SqueezeExcitation", (64,), (1, 64, 8, 8)),
    "se-large": partial(layer, "SqueezeExcitation", (256,), (8, 256, 56, 56)),
    "gct-small": partial(layer, "GatedChannelTransform", (64,), (1, 64, 8, 8)),
    "gct-large": partial(layer, "GatedChannelTransform", (256,), (8, 256, 56, 56)),
    "self-attention-small": partial(layer, "SelfAttention", (2, 4, 5, 1), (4, 3, 2)),
    "self-attention-large": partial(layer, "SelfAttention", (512, 256, 512, 4), (2, 1024, 512)),
    "multi-head-small": partial(layer, "MultiHeadAttention", (64, 4, 16), (1, 16, 64)),
    "multi-head-large": partial(layer, "MultiHeadAttention", (768, 12, 64), (8, 197, 768)),
}


def make(maker: Callable[[], Workload], photos: Sequence[Path] = ()) -> Workload:
    """The workload in evaluation mode, with the same random weights every time.

    Photos from all over the list calibrate it. Random weights need few, since their accuracy is not judged.
    """
    torch.manual_seed(0)
    workload = maker()
    workload.module.eval().requires_grad_(False)
    count = 32 if workload.pretrained else 2
    workload.calibration = list(photos[:: max(len(photos) // count, 1)][:count])
    return workload
