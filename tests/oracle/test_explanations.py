"""Explanations of pretrained models: equal to PyTorch's, and on the right object."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as tf
from make_explain import explain_resnet, explain_transformer
from PIL import Image, ImageOps

ROOT = Path(__file__).parents[2]
PROBE = Path(os.environ.get("FOVEAL_BUILD", ROOT / "build-dev")) / "tests/explain/explain_probe"
VIT, RESNET, DINO = "google/vit-base-patch16-224", "microsoft/resnet-50", "facebook/dinov2-small"
TABBY, ESPRESSO = 281, 967


@pytest.fixture
def photo(tmp_path):
    """A cat on the left, and a cup of coffee on the right."""
    both = Image.new("RGB", (448, 320))
    for left, name in [(0, "cat.jpg"), (224, "coffee.jpg")]:
        both.paste(ImageOps.fit(Image.open(ROOT / "examples/photos" / name), (224, 320)), (left, 0))
    both.save(tmp_path / "both.png")
    return tmp_path / "both.png"


def explained(name, photo, precision, *target):
    subprocess.run([PROBE, name, photo, str(precision), photo.parent, *map(str, target)], check=True)
    return lambda field: np.fromfile(photo.parent / field, np.float32)


@pytest.mark.parametrize("name", [VIT, DINO, RESNET])
def test_equals_transformers(name, photo):
    model = (tf.AutoModel if name == DINO else tf.AutoModelForImageClassification).from_pretrained(name)
    pixels = tf.AutoImageProcessor.from_pretrained(name, backend="pil")(Image.open(photo), return_tensors="pt")
    with torch.enable_grad():
        expected = (explain_resnet if name == RESNET else explain_transformer)(model, pixels.pixel_values, ESPRESSO)
    for precision in (32, 16):
        found = explained(name, photo, precision, *([] if name == DINO else [ESPRESSO]))
        for field, tensor in expected.items():
            values = tensor.detach().flatten().numpy()
            error = abs(found(field) - values).max() / abs(values).max()
            print(f"{name} at {precision} bits: {field} differs by {error:.1e} of its largest value")
            assert error < 5e-4, (field, precision)


@pytest.mark.parametrize(("name", "side"), [(VIT, 14), (RESNET, 7)])
@pytest.mark.parametrize("target", [TABBY, ESPRESSO])
def test_a_class_lights_up_its_object(name, side, target, photo):
    columns = explained(name, photo, 16, target)("map").reshape(side, side).sum(0)
    left, right = columns[: side // 2].sum(), columns[-(side // 2) :].sum()
    print(f"{name}, class {target}: {left / (left + right):.0%} of the evidence is on the cat's half")
    assert (left > 2 * right) if target == TABBY else (right > 2 * left)
