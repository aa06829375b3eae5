"""Keyword arguments, as the compiled module takes them."""

import os
import sys
from collections.abc import Mapping
from numbers import Integral
from typing import Literal, TypeAlias

import numpy as np

from foveal import _core

Device: TypeAlias = Literal["cpu", "cuda"]
Gates: TypeAlias = Literal["none", "se", "gct"]
#: A side, or a height and a width.
Size: TypeAlias = int | tuple[int, int]


def engine(precision: int, threads: int, device: Device) -> _core.Options:
    if not (isinstance(precision, Integral) and isinstance(threads, Integral) and isinstance(device, str)):
        raise TypeError(
            f"expected whole numbers for precision and threads, and a name for device, "
            f"got {precision!r}, {threads!r} and {device!r}"
        )
    return _core.Options(precision, threads, device)


def _text(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, tuple | list):
        return "x".join(map(str, value))
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def spelled(options: Mapping[str, object]) -> dict[str, str]:
    """As on the command line, whose table checks them. None leaves an option out."""
    return {name: _text(value) for name, value in options.items() if value is not None}


def say(message: str, verbose: bool) -> None:
    """Prints to standard error. File names and labels cannot send control codes to the terminal."""
    if verbose and sys.stderr is not None:
        print("".join(char if char.isprintable() else ascii(char)[1:-1] for char in message), file=sys.stderr)
