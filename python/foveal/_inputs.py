"""The forms that a picture may come in."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from foveal import _core
from foveal._arrays import SupportsDLPack, as_array


class PillowImage(Protocol):
    def getbands(self) -> tuple[str, ...]: ...


PathLike: TypeAlias = str | os.PathLike[str]
#: A file's path or contents, a Pillow image, or an array of pixels.
Picture: TypeAlias = PathLike | bytes | bytearray | memoryview | PillowImage | NDArray[Any] | SupportsDLPack
#: A picture as the compiled module takes it.
Item: TypeAlias = str | bytes | NDArray[Any]

_EXIF_ORIENTATION = 0x0112
_MOST_BANDS = 4
#: A long iterable is run in parts of at most this many pictures and bytes, so that it is never held whole.
_PART_ITEMS = 4096
_PART_BYTES = 256 << 20


def find_images(folder: PathLike) -> list[str]:
    """The image files under a folder, at any depth, in the order that the `foveal` command takes them."""
    os.stat(folder)
    return _core.find_images(folder)


def _is_pillow(value: object) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(value, pillow.Image)


def _is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__") or hasattr(value, "__array__")


def _samples_of_pillow(image: Any) -> NDArray[Any]:
    """Leaves transparency and 16-bit samples in, where Pillow's conversion to RGB would spoil them."""
    image.load()
    # Pillow has no mode of 16 bits for some files that hold as many.
    sixteen_bits = image.mode == "I" and image.format in ("PNG", "PPM")
    if image.getexif().get(_EXIF_ORIENTATION, 1) != 1:
        from PIL import ImageOps

        image = ImageOps.exif_transpose(image)
    if sixteen_bits:
        return np.asarray(image).astype(np.uint16)
    if image.mode[0] in "IF":
        return np.asarray(image)
    grey = image.mode in ("1", "L", "LA", "La")
    palette_alpha = image.mode == "P" and image.palette is not None and image.palette.mode == "RGBA"
    alpha = image.mode in ("LA", "La", "PA", "RGBA", "RGBa") or palette_alpha or "transparency" in image.info
    mode = ("L" if grey else "RGB") + "A" * alpha
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _channels_last(array: NDArray[Any]) -> NDArray[Any]:
    if array.size > 0 and array.ndim == 2:
        return array[:, :, None]
    if array.size > 0 and array.ndim == 3:
        if array.shape[2] <= _MOST_BANDS:
            return array
        if array.shape[0] <= _MOST_BANDS:
            return array.transpose(1, 2, 0)
    raise ValueError(
        "expected a picture of shape [height, width], [height, width, channels] or [channels, height, width], "
        f"with 1 to {_MOST_BANDS} channels, got {list(array.shape)}"
    )


def _unsigned(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind == "u" and array.itemsize <= 2:
        return np.require(array, f"u{array.itemsize}", ("C", "A"))
    white = 1 if array.dtype.kind in "bf" else 255
    least, most = array.min(), array.max()
    # Resampling may overshoot, by less than rounds to another level.
    if not (float(least) * 255 / white >= -0.5 and float(most) * 255 / white < 255.5):
        raise ValueError(
            f"a picture of {array.dtype} must lie between 0 and {white}, but this one runs from {least} to {most}. "
            "Convert it to uint8 or, if it is already preprocessed, call the model on it"
        )
    return np.asarray(np.rint(array * np.float32(255 / white)), np.uint8, order="C")


def item_of(picture: Picture) -> Item:
    if isinstance(picture, str | os.PathLike):
        return os.fsdecode(picture)
    if isinstance(picture, bytes | bytearray | memoryview):
        return bytes(picture)
    if _is_pillow(picture):
        return _unsigned(_channels_last(_samples_of_pillow(picture)))
    if _is_array(picture):
        return _unsigned(_channels_last(as_array(picture)))
    raise TypeError(f"expected a path, bytes, a Pillow image or an array, got {type(picture).__name__}")


def listed(pictures: Any) -> tuple[Iterable[Picture], bool]:
    """The pictures, and whether there was one on its own. An array of four axes holds several."""
    if _is_array(pictures) and getattr(getattr(pictures, "dtype", None), "kind", "") not in ("O", "U", "T"):
        array = as_array(pictures)
        return (array, False) if array.ndim == 4 else ([array], True)
    if isinstance(pictures, str | bytes | bytearray | memoryview | Mapping) or hasattr(pictures, "read"):
        return [pictures], True
    return (pictures, False) if isinstance(pictures, Iterable) else ([pictures], True)


def kept_item_of(picture: Picture, pictures: Iterable[Picture]) -> Item:
    """An item that outlasts the step to the next picture, which may fill the same array again, as a camera does."""
    item = item_of(picture)
    may_change = not isinstance(pictures, list | tuple | np.ndarray) and not _is_pillow(picture)
    return item.copy() if may_change and isinstance(item, np.ndarray) else item


def in_parts(pictures: Iterable[Picture]) -> Iterator[list[Item | Exception]]:
    """A picture whose pixels are bad becomes the exception that says so."""
    part: list[Item | Exception] = []
    size = 0
    for picture in pictures:
        try:
            item = kept_item_of(picture, pictures)
            part.append(item)
            size += item.nbytes if isinstance(item, np.ndarray) else len(item)
        except (OSError, ValueError) as error:
            part.append(error)
        if len(part) == _PART_ITEMS or size >= _PART_BYTES:
            yield part
            part, size = [], 0
    yield part
