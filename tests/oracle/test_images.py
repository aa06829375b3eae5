"""From file to normalised tensor, at the sizes of real models, against transformers and timm."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from make_image import oracle, photo, pipelines, save_turned, upright

PROBE = Path(os.environ.get("FOVEAL_BUILD", "build-dev")) / "tests/image/image_probe"
SQUASHED = {"library": "transformers", "model_type": "resnet", "config": {"size": 384}}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    sizes = [(1, 1), (224, 224), (256, 256), (500, 375), (20, 2100), (2100, 20), (1600, 1203)]
    sizes += np.random.default_rng(1).integers(30, 700, (17, 2)).tolist()
    for number, (width, height) in enumerate(sizes):
        picture = photo(width, height).convert("L" if number % 5 == 0 else "RGB")
        save_turned(picture, folder / f"{number}.jpg", number % 8 + 1)
    return sorted(folder.iterdir())


@pytest.mark.parametrize("pipeline", [*pipelines(224), SQUASHED], ids=json.dumps)
def test_tensors_equal_the_librarys(pipeline, files):
    output = subprocess.run([PROBE, json.dumps(pipeline), *files], check=True, capture_output=True)
    assert output.stderr == b""
    run = oracle(pipeline)
    for file, actual in zip(files, np.frombuffer(output.stdout, np.float32).reshape(len(files), -1), strict=True):
        np.testing.assert_allclose(actual, run(upright(file)).ravel(), rtol=0, atol=1e-6, err_msg=file.name)
