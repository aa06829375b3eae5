"""Holds Foveal's outputs to its accuracy contracts, against PyTorch in true float32."""

import sys

import torch

from .engine import Engine
from .models import random_model, random_pixels


def meets_contracts(name: str, model: torch.nn.Module, pixels: torch.Tensor, trained_head: bool = False) -> bool:
    torch.backends.cudnn.allow_tf32 = False
    with torch.no_grad():
        expected = torch.cat([model.cuda()(part.cuda()).cpu() for part in pixels.split(256)])
    met = True
    for precision in 32, 16:
        engine = Engine(name, model, precision)
        for batch in 1, min(256, len(pixels)):
            count = len(pixels) if batch > 1 or trained_head else 16
            actual = torch.full_like(expected[:count], torch.nan)
            for part, output in zip(pixels[:count].split(batch), actual.split(batch), strict=True):
                engine.run(part, output)
            error = float((actual - expected[:count]).abs().max())
            cosine = float(torch.cosine_similarity(actual.double(), expected[:count].double()).mean())
            same = float((actual.argmax(1) == expected[:count].argmax(1)).float().mean())
            good = error <= 1e-3 if precision == 32 else cosine >= 0.9995 and (same >= 0.995 or not trained_head)
            met &= good
            print(
                f"{name}, {precision} bits, {count} images in batches of {batch}: largest error {error:.1e}, "
                f"mean cosine {cosine:.7f}{f', same top-1 {same:.1%}' if trained_head else ''}: "
                f"{'ok' if good else 'FAILED'}"
            )
        engine.close()
    return met


if __name__ == "__main__":
    results = [meets_contracts(name, random_model(name), random_pixels(256)) for name in ("vit_b16", "se_resnet50")]
    sys.exit(not all(results))
