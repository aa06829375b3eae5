"""Stores twenty optimiser steps in PyTorch, in double precision, for tests/training/trainer_test.cpp."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from make_layers import PARAMETERS, resnet, vit
from stored_outputs import made_up, write_outputs
from torch import Tensor

BATCH, CLASSES, STEPS = 6, 5, 20

Loss = Callable[[Tensor, Tensor], Tensor]


def train(network: Callable[[Tensor], Tensor], image: list[int], adamw: bool, loss_of: Loss) -> dict[str, Tensor]:
    PARAMETERS.clear()
    network(made_up("input", BATCH, *image))
    weights = {name: tensor.requires_grad_() for name, tensor in PARAMETERS.items() if "running" not in name}
    groups = [
        {"params": [tensor], "weight_decay": 0.05 * (tensor.dim() > 1), "scale": 2 if "head" in name else 1}
        for name, tensor in weights.items()
    ]
    # The large eps keeps AdamW from amplifying rounding errors where a gradient is 0, as a key's bias's is.
    optimizer = torch.optim.AdamW(groups, eps=1e-4) if adamw else torch.optim.SGD(groups, momentum=0.9)

    losses = []
    for step in range(STEPS):
        for group in optimizer.param_groups:
            group["lr"] = (0.003 if adamw else 0.02) * (1 - step / STEPS) * group["scale"]
        targets = (4 * made_up(f"targets {step % 3}", BATCH, CLASSES)).softmax(-1)
        loss = loss_of(network(made_up(f"input {step % 3}", BATCH, *image)), targets)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimizer.step()
        losses.append(loss.detach())
    return {"losses": torch.stack(losses), **PARAMETERS}


def small_vit(x: Tensor, shared_norm: bool) -> Tensor:
    return vit(x, 4, 10, 2, (3, 7, 13, shared_norm), CLASSES)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    runs = {
        "vit": (partial(small_vit, shared_norm=False), [3, 8, 8], True, F.cross_entropy),
        "vit_shared": (partial(small_vit, shared_norm=True), [3, 8, 8], False, F.binary_cross_entropy_with_logits),
        "se_resnet": (partial(resnet, gates="se"), [3, 29, 22], False, F.cross_entropy),
        "gct_resnet": (partial(resnet, gates="gct"), [3, 29, 22], True, F.cross_entropy),
    }
    for name, run in runs.items():
        write_outputs(folder / f"{name}.txt", train(*run))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
