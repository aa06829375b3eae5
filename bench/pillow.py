"""From a file to pixels with Pillow and NumPy alone, which is the quickest way that the peers have."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageOps

Floats = npt.NDArray[np.float32]


@dataclass(frozen=True)
class Pipeline:
    """Squashes a picture to a square or, given `short_edge`, resizes it and crops the centre."""

    size: int
    short_edge: int | None
    resample: int
    mean: list[float]
    std: list[float]

    def resize(self, picture: Image.Image) -> Image.Image:
        if self.short_edge is None:
            return picture.resize((self.size, self.size), self.resample)
        width, height = (self.short_edge * side // min(picture.size) for side in picture.size)
        left, top = (width - self.size) // 2, (height - self.size) // 2
        return picture.resize((width, height), self.resample).crop((left, top, left + self.size, top + self.size))

    def __call__(self, file: Path) -> Floats:
        with Image.open(file) as picture:
            ImageOps.exif_transpose(picture, in_place=True)
            resized = self.resize(picture if picture.mode == "RGB" else picture.convert("RGB"))
        pixels = np.asarray(resized).transpose(2, 0, 1).astype(np.float32, order="C")
        pixels -= 255 * np.array(self.mean, np.float32)[:, None, None]
        pixels /= 255 * np.array(self.std, np.float32)[:, None, None]
        return pixels
