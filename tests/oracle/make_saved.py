"""Saves tiny models in Foveal's own format, beside what transformers and timm computed from their sources.

Run it once for each new version of the format. It refuses to replace the folders of an earlier run, which stand for
what users have stored.
"""

import os
import subprocess
import sys
from pathlib import Path

PROBE = Path(os.environ.get("FOVEAL_BUILD", "build-dev")) / "tests/checkpoint/save_probe"
SOURCES = Path(__file__).parents[1] / "fixtures/checkpoints"

# Between them they hold most names of parameters. New gates leave the output as it was.
CASES = {
    "clip": ("clip_projected", "embedding", []),
    "deit": ("deit_teacher", "logits", []),
    "dinov2": ("dinov2_registers", "logits", []),
    "siglip": ("siglip_classifier", "logits", []),
    "resnet": ("timm_seresnext26t", "logits", ["se", "gct"]),
}


def main(root: Path, version: str) -> None:
    outputs = dict(line.split(" ", 1) for line in (SOURCES / "outputs.txt").read_text().splitlines())
    for name, (source, output, changes) in CASES.items():
        folder = root / version / name
        folder.mkdir(parents=True)
        subprocess.run([PROBE, SOURCES / source, folder, "own", *changes], check=True, stdout=subprocess.DEVNULL)
        with (root / "outputs.txt").open("a") as file:
            file.write(f"{version}/{name} {outputs[f'{source}/picture/{output}']}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
