"""What a new user does after `pip install`. scripts/check-all runs it outside the checkout, beside photos/."""

import importlib.metadata
import json
import shutil
import subprocess
import sys
from pathlib import Path

import foveal

package = Path(foveal.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
assert importlib.metadata.version("foveal") == foveal.__version__
assert {each.name for each in importlib.metadata.distributions()} - {"pip", "setuptools"} == {"foveal", "numpy"}

MODEL = "timm/vit_small_patch16_224.augreg_in21k_ft_in1k"
best = foveal.load(MODEL).predict("photos/coffee.jpg")[0]
assert best.label == "espresso", best

assert Path(shutil.which("foveal")).is_relative_to(sys.prefix)
for program in (["foveal"], [sys.executable, "-m", "foveal"]):
    row = subprocess.check_output([*program, "predict", "-m", MODEL, "photos/coffee.jpg", "--format", "jsonl"])
    assert json.loads(row)["predictions"][0]["label"] == best.label

photos = [Path(path) for path in foveal.find_images("photos")]
for photo in photos:
    Path("classes", photo.stem).mkdir(parents=True)
    shutil.copy(photo, Path("classes", photo.stem))
foveal.train("classes", output="mine", recipe="probe")
assert [classes[0].label for classes in foveal.load("mine").predict(photos)] == [photo.stem for photo in photos]
print(f"{package}: saw {best.label} ({best.score:.1%}), and trained a probe")
