"""The accuracy contracts: how near to PyTorch in fp32 a runtime must stay, on the same pixels."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

from bench.paths import ROOT, cached
from bench.pillow import Floats
from bench.workloads import Workload

PHOTOS = ROOT / "examples/photos"
MAX_DIFFERENCE_AT_32 = 1e-3
#: For each lower precision: the share of images with the same top class, and the embeddings' mean cosine.
FLOORS = {16: (0.995, 0.9995), 8: (0.97, 0.99)}
BATCH = 10


@dataclass(frozen=True)
class Outputs:
    #: The logits. Without a classifier, whatever the module gives.
    values: Floats
    embeddings: Floats | None = None

    def first(self, count: int) -> "Outputs":
        return Outputs(self.values[:count], None if self.embeddings is None else self.embeddings[:count])

    @staticmethod
    def split(workload: Workload, rows: Floats) -> "Outputs":
        """From what the workload's module gives."""
        rows = rows.reshape(len(rows), -1)
        if not workload.classes:
            return Outputs(rows, rows)
        return Outputs(rows[:, : workload.classes], rows[:, workload.classes :])


@dataclass(frozen=True)
class Agreement:
    inputs: int
    max_difference: float
    same_top1: float | None
    mean_cosine: float | None

    def meets_contract(self, bits: int, calibrated: "Callable[[], Agreement] | None" = None) -> bool:
        """At 8 bits, it is also enough to keep the top class as often as `calibrated`: OpenVINO's int8."""
        if bits == 32:
            return self.max_difference <= MAX_DIFFERENCE_AT_32
        top1, cosine = FLOORS[bits]
        if self.mean_cosine is None or not self.mean_cosine >= cosine:
            return False
        if self.same_top1 is None or self.same_top1 >= top1:
            return True
        return bits == 8 and calibrated is not None and self.same_top1 >= (calibrated().same_top1 or 0)


def mean_cosine(a: Floats, b: Floats) -> float:
    x, y = a.astype(np.float64), b.astype(np.float64)
    return float(np.mean((x * y).sum(1) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1)))


def compare(workload: Workload, actual: Outputs, expected: Outputs) -> Agreement:
    same_top1 = cosine = None
    if workload.classes:
        same_top1 = float(np.mean(actual.values.argmax(1) == expected.values.argmax(1)))
    if actual.embeddings is not None and expected.embeddings is not None:
        cosine = mean_cosine(actual.embeddings, expected.embeddings)
    return Agreement(len(actual.values), float(np.abs(actual.values - expected.values).max()), same_top1, cosine)


def pictures_in(folder: Path, limit: int | None = None) -> list[Path]:
    files = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if not files:
        raise FileNotFoundError(f"{folder} holds no JPEG or PNG files")
    return files[:limit]


def inputs_of(workload: Workload, files: list[Path]) -> Floats:
    """A model's own preprocessing of the files. A layer gets random values instead."""
    if workload.preprocess is None:
        return workload.random_input()
    return np.stack([workload.preprocess(ImageOps.exif_transpose(Image.open(file)).convert("RGB")) for file in files])


def calibrated(workload: Workload, name: str, quantise: Callable[[list[Floats], Path], None]) -> Path:
    """The cached folder that `quantise` fills, given the pixels of the workload's calibration photos."""

    def fill(folder: Path) -> None:
        quantise(list(batches(inputs_of(workload, workload.calibration), 1)), folder)

    digest = hashlib.sha256(b"".join(file.read_bytes() for file in workload.calibration))
    return cached(workload.folder / f"{name}-{digest.hexdigest()[:8]}", fill)


def batches(inputs: Floats, size: int) -> Iterator[Floats]:
    return (inputs[start : start + size] for start in range(0, len(inputs), size))


def reference(workload: Workload, inputs: Floats) -> Outputs:
    """PyTorch's outputs. A model's are cached by the batch, so that a longer run reuses a shorter one's."""

    def compute(batch: Floats) -> Floats:
        return np.asarray(workload.module(torch.from_numpy(batch)))

    def save(batch: Floats, folder: Path) -> None:
        np.save(folder / "rows.npy", compute(batch))

    if not workload.is_model:
        return Outputs.split(workload, compute(inputs))
    rows = []
    for batch in batches(inputs, BATCH):
        folder = workload.folder / "reference" / hashlib.sha256(batch.tobytes()).hexdigest()[:16]
        rows.append(np.load(cached(folder, partial(save, batch)) / "rows.npy"))
    return Outputs.split(workload, np.concatenate(rows))
