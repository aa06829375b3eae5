"""Models that Foveal has changed and saved, opened by transformers and timm."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers as tf
from PIL import Image
from timm.data import create_transform, resolve_data_config

PROBE = Path(os.environ.get("FOVEAL_BUILD", "build-dev")) / "tests/checkpoint/save_probe"
FIXTURES = Path(__file__).parents[1] / "fixtures/checkpoints"
NAMES = sorted(folder.name for folder in FIXTURES.iterdir() if folder.is_dir())


def in_transformers(folder, picture):
    model, report = tf.AutoModelForImageClassification.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    assert model.dtype == torch.float32
    processor = tf.AutoImageProcessor.from_pretrained(folder, backend="pil")
    labels = [model.config.id2label[i] for i in range(model.config.num_labels)]
    return labels, model(**processor(picture, return_tensors="pt")).logits[0]


def in_timm(folder, picture):
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    pixels = create_transform(**resolve_data_config(model=model))(picture)
    return model.pretrained_cfg["label_names"], model(pixels[None])[0]


@torch.no_grad()
def assert_same_predictions(source, changes, folder):
    printed = subprocess.run([PROBE, source, folder, *changes], check=True, stdout=subprocess.PIPE).stdout
    expected = json.loads(printed)
    run = in_timm if "architecture" in json.loads((source / "config.json").read_bytes()) else in_transformers
    labels, logits = run(folder, Image.open(FIXTURES / "picture.png"))
    assert labels == expected["labels"]
    np.testing.assert_allclose(logits, expected["logits"], rtol=0, atol=1e-4 * float(logits.abs().max()))


def cases(name):
    yield from ["head", "sigmoid squash", "head crop 24x24", "head squash 8x8"]
    if name.startswith("timm"):
        yield from ["head pad", "head pad 28x12", "head crop 28x12"]
    if name.startswith("timm_resne"):
        yield "head trained_se"
    if not name.startswith(("clip", "siglip")):
        yield "head squash 28x12"


@pytest.mark.parametrize(("name", "changes"), [(name, changes) for name in NAMES for changes in cases(name)])
def test_library_gives_the_same_predictions(name, changes, tmp_path):
    assert_same_predictions(FIXTURES / name, changes.split(), tmp_path)


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ("facebook/dinov2-small", "head"),
        ("google/vit-base-patch16-224", "head 160x160"),
        ("microsoft/resnet-50", "head"),
        ("timm/resnet18.a1_in1k", "head trained_se pad"),
    ],
)
def test_published_models(model, changes, tmp_path):
    for file in ["model.safetensors", "preprocessor_config.json"]:
        tf.utils.cached_file(model, file, _raise_exceptions_for_missing_entries=False)
    assert_same_predictions(Path(tf.utils.cached_file(model, "config.json")).parent, changes.split(), tmp_path)
