"""The folders of JPEGs that are timed from files to labels, made from the example photos."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from bench.accuracy import PHOTOS, pictures_in
from bench.paths import CACHE, cached

SIZES = {"folder-500": (500, 500), "folder-12mp": (4032, 3024)}


def fill(size: tuple[int, int], count: int, folder: Path) -> None:
    examples = pictures_in(PHOTOS)
    for number in range(count):
        picture = np.asarray(Image.open(examples[number % len(examples)]).convert("RGB").resize(size))
        # Grain gives a file the size, and so the decoding time, of a camera's.
        grain = np.random.default_rng(number).integers(-8, 9, (size[1], size[0], 1), np.int16)
        Image.fromarray((picture + grain).clip(0, 255).astype(np.uint8)).save(folder / f"{number}.jpg", quality=90)


def folder_for(measure: str, count: int) -> Path:
    return cached(CACHE / f"{measure}-{count}", partial(fill, SIZES[measure], count))
