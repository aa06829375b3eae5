"""Full-size networks, as their names alone define them, from an image file through the foveal program."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from make_checkpoints import TimmCase
from PIL import Image

ROOT = Path(__file__).parents[2]
FOVEAL = os.environ.get("FOVEAL", ROOT / "build" / "foveal")
PHOTO = ROOT / "examples" / "photos" / "cat.jpg"


def foveal(*arguments):
    command = [FOVEAL, *arguments, "--precision", "32"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize(
    "architecture",
    [
        "deit_tiny_distilled_patch16_224",
        "vit_xsmall_patch16_clip_224",
        "vit_wee_patch16_reg1_gap_256",
        "vit_small_patch14_reg4_dinov2",
        "resnet18d",
        "resnext50_32x4d",
        "seresnet50",
        "seresnext26t_32x4d",
    ],
)
@torch.no_grad()
def test_equals_timm(architecture, tmp_path):
    folder = tmp_path / "model"
    case = TimmCase(architecture, {}, classes=7)
    case.save(folder)
    model = case.load(folder)
    expected = case.run(model, case.pixels(model, Image.open(PHOTO)))

    foveal("embed", "-m", folder, PHOTO, "-o", tmp_path / "out.npy")
    embedding = expected["embedding"].numpy()
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), embedding, atol=1e-4 * abs(embedding).max())

    row = json.loads(foveal("predict", "-m", folder, PHOTO, "--top", "7", "--format", "jsonl"))
    scores = [p["score"] for p in sorted(row["predictions"], key=lambda p: p["index"])]
    np.testing.assert_allclose(scores, expected["logits"].softmax(1)[0], atol=1e-4)
