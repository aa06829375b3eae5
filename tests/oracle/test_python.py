"""The Python package in one process with PyTorch."""

import os
import subprocess
import sys

import pytest

from bench.paths import BUILD, ROOT

CHECKS = f"""
import numpy, safetensors.torch
from PIL import Image

photo = {str(ROOT / "examples/photos/cat.jpg")!r}
model = foveal.load({str(ROOT / "tests/fixtures/checkpoints/vit")!r})
assert model.predict(torch.tensor(numpy.asarray(Image.open(photo))).permute(2, 0, 1)) == model.predict(photo)

theirs = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8), torch.nn.ReLU())
ours = foveal.nn.Sequential(foveal.nn.Conv2d(3, 8, 3), foveal.nn.BatchNorm2d(8), foveal.Value.relu)
x = torch.randn(2, 3, 32, 32, requires_grad=True).to(memory_format=torch.channels_last)
theirs(x)
ours.load_state_dict(theirs.state_dict())
torch.testing.assert_close(torch.from_numpy(ours(x)), theirs.eval()(x))

ours.save_weights("weights.safetensors")
torch.testing.assert_close(safetensors.torch.load_file("weights.safetensors")["0.weight"], theirs[0].weight)
try:
    ours(x[0])
except ValueError:
    print("passed")
"""


@pytest.mark.parametrize("imports", ["import torch, foveal", "import foveal, torch"])
def test_either_order_of_imports(imports, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    assert (
        subprocess.check_output([sys.executable, "-c", imports + CHECKS], cwd=tmp_path, env=environment) == b"passed\n"
    )
