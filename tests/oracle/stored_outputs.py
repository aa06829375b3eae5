"""The Python side of tests/support/stored_outputs.h: made-up values, and a file of results."""

import math
from collections.abc import Mapping
from pathlib import Path

import torch


def made_up(name: str, *shape: int) -> torch.Tensor:
    """Values in [-1, 1) that depend on the name alone, and are exact in float32."""
    mask = 0xFFFFFFFF
    seed = 0
    for byte in name.encode():
        seed = (seed * 31 + byte) & mask
    x = (torch.arange(math.prod(shape)) + seed) & mask
    for _ in range(2):
        x = ((x ^ (x >> 16)) * 0x45D9F3B) & mask
    return ((x >> 16).double() / 32768 - 1).reshape(shape)


def write_outputs(file: Path, outputs: Mapping[str, torch.Tensor]) -> None:
    """One line for each: its name, its rank, its sizes and its values."""
    with file.open("w") as out:
        for name, tensor in outputs.items():
            values = (f"{value:.7g}" for value in tensor.flatten().tolist())
            print(name, tensor.dim(), *tensor.shape, *values, file=out)
