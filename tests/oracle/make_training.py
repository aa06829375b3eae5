"""Stores twenty optimiser steps in PyTorch, in double precision, for tests/training/trainer_test.cpp."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from make_layers import PARAMETERS, resnet, vit
from stored_outputs import made_up, write_outputs
from torch import Tensor

BATCH, CLASSES, STEPS = 6, 5, 20

Loss = Callable[[Tensor, Tensor], Tensor]


def exact_muon(groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
    """PyTorch's own, kept from rounding to bfloat16."""
    Tensor.bfloat16 = Tensor.clone
    return torch.optim.Muon(groups, adjust_lr_fn="match_rms_adamw")


def train(network: Callable[[Tensor], Tensor], image: list[int], rule: str, loss_of: Loss) -> dict[str, Tensor]:
    PARAMETERS.clear()
    network(made_up("input", BATCH, *image))
    weights = {name: tensor.requires_grad_() for name, tensor in PARAMETERS.items() if "running" not in name}
    groups = [
        {"params": [tensor], "weight_decay": 0.05 * (tensor.dim() > 1), "scale": 2 if "head" in name else 1}
        for name, tensor in weights.items()
    ]
    # The large eps keeps AdamW from amplifying rounding errors where a gradient is 0, as a key's bias's is.
    wide = [
        rule == "muon" and "weight" in name and tensor.dim() == 2 and min(tensor.shape) >= 32
        for name, tensor in weights.items()
    ]
    rest = [group for group, is_wide in zip(groups, wide, strict=True) if not is_wide]
    optimizers = [torch.optim.SGD(rest, momentum=0.9) if rule == "sgd" else torch.optim.AdamW(rest, eps=1e-4)]
    if any(wide):
        optimizers.append(exact_muon([group for group, is_wide in zip(groups, wide, strict=True) if is_wide]))

    losses = []
    for step in range(STEPS):
        for group in groups:
            group["lr"] = (0.02 if rule == "sgd" else 0.003) * (1 - step / STEPS) * group["scale"]
        targets = (4 * made_up(f"targets {step % 3}", BATCH, CLASSES)).softmax(-1)
        loss = loss_of(network(made_up(f"input {step % 3}", BATCH, *image)), targets)
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        losses.append(loss.detach())
    return {"losses": torch.stack(losses), **PARAMETERS}


def small_vit(x: Tensor, shared_norm: bool) -> Tensor:
    return vit(x, 4, 10, 2, (3, 7, 13, shared_norm), CLASSES)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    runs = {
        "vit": (partial(small_vit, shared_norm=False), [3, 8, 8], "adamw", F.cross_entropy),
        "vit_shared": (partial(small_vit, shared_norm=True), [3, 8, 8], "sgd", F.binary_cross_entropy_with_logits),
        "vit_muon": (lambda x: vit(x, 2, 33, 2, (3, 7, 35, False), CLASSES), [3, 8, 8], "muon", F.cross_entropy),
        "se_resnet": (partial(resnet, gates="se"), [3, 29, 22], "sgd", F.cross_entropy),
        "gct_resnet": (partial(resnet, gates="gct"), [3, 29, 22], "adamw", F.cross_entropy),
    }
    for name, run in runs.items():
        write_outputs(folder / f"{name}.txt", train(*run))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
