"""Runs the program under test, and names the files that the tests share."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("FOVEAL", ROOT / "build/foveal")).resolve()
#: The folder that the Python package of the same build is imported from.
PACKAGES = PROGRAM.parent / "python"
CHECKPOINTS = ROOT / "tests/fixtures/checkpoints"
CLASSIFIER = CHECKPOINTS / "vit"
EMBEDDER = CHECKPOINTS / "dinov2_bare_swiglu"
RESNET = CHECKPOINTS / "resnet"
PHOTOS = sorted(path for path in (ROOT / "examples/photos").iterdir() if path.suffix in {".jpg", ".png"})
PHOTO = PHOTOS[0]
PATIENCE = 120  # Seconds after which a run counts as hung.


def command(*arguments: object) -> list[str]:
    return [str(PROGRAM), *map(str, arguments)]


def foveal(*arguments: object, status: int = 0, **options: Any) -> subprocess.CompletedProcess[str]:
    """Also checks the exit status, and that everything printed is valid UTF-8."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "input": "", **options}
    result = subprocess.run(command(*arguments), encoding="utf-8", timeout=PATIENCE, check=False, **options)
    assert result.returncode == status, result.stderr
    return result


def start(*arguments: object) -> subprocess.Popen[str]:
    pipe = subprocess.PIPE
    return subprocess.Popen(command(*arguments), stdin=pipe, stdout=pipe, stderr=pipe, encoding="utf-8")


def predict(*arguments: object, model: object = CLASSIFIER, **options: Any) -> list[dict[str, Any]]:
    result = foveal("predict", "-m", model, "--format", "jsonl", *arguments, **options)
    return [json.loads(line) for line in result.stdout.splitlines()]


def copy_photo(path: str | Path, photo: Path = PHOTO) -> Path:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copyfile(photo, path))


def labels_of(model: Path) -> list[str]:
    names = json.loads((model / "config.json").read_text())["id2label"]
    return [names[str(index)] for index in range(len(names))]


def config_with_labels(label: str) -> bytes:
    """The classifier's config.json, with `label.format(index)` as each label."""
    config = json.loads((CLASSIFIER / "config.json").read_text())
    config["id2label"] = {index: label.format(index) for index in config["id2label"]}
    return json.dumps(config).encode()


def relabelled(label: str) -> Path:
    folder = Path(shutil.copytree(CLASSIFIER, "relabelled"))
    (folder / "config.json").write_bytes(config_with_labels(label))
    return folder


def class_folders(folder: str = "photos", copies: int = 4) -> str:
    """Each example photo as a class of its own."""
    for photo in PHOTOS:
        for copy in range(copies):
            copy_photo(f"{folder}/{photo.stem}/{copy}{photo.suffix}", photo)
    return folder
