"""Turns the library's failures into Python's exceptions."""

import errno
import importlib
import os
import re
import warnings

#: Debian's package for each shared library, given the library's version.
_PACKAGES = {
    "libcrypto": "libssl{}",
    "libcurl": "libcurl{}",
    "libfmt": "libfmt{}",
    "libglib-2.0": "libglib2.0-{}",
    "libgobject-2.0": "libglib2.0-{}",
    "libjpeg": "libjpeg-dev",  # Debian and Ubuntu agree only on this name.
    "libpng16": "libpng16-{}",
    "libvips": "libvips{}",
    "libz": "zlib{}g",
}

#: The library has one kind of exception. A message ends with the system's own words if the system refused.
_SYSTEM_CAUSES = {os.strerror(code): code for code in errno.errorcode}
_OWN_CAUSES: dict[str, type[Exception]] = {
    ": no such folder, and not a Hub name": FileNotFoundError,
    "the Hub has no such model": FileNotFoundError,
    "the model has no revision": FileNotFoundError,
    "the model is gated": PermissionError,
    "the connection to the Hub failed": ConnectionError,
    "the Hub is limiting requests": ConnectionError,
    "the Hub answered HTTP": ConnectionError,
    " is not a folder or a cached model": FileNotFoundError,
    " is a file, but a model is the folder": NotADirectoryError,
    "Choose another folder, or ": FileExistsError,
    " already exists: choose": FileExistsError,
    "another run is training into this folder": FileExistsError,
    "out of memory: ": MemoryError,
    "is probably too high: start again": FloatingPointError,
}


def require_libraries() -> None:
    """Imports the compiled module, and says what to install if it lacks a library."""
    try:
        importlib.import_module("foveal._core")
    except ImportError as error:
        missing = re.match(r"(\S+)\.so\.(\d+)\S*: cannot open shared object file", str(error))
        if missing is None:
            raise
        # Any other library is one that libvips reads a format with.
        package = _PACKAGES.get(missing[1], "--reinstall libvips42").format(missing[2])
        raise ImportError(
            f"Foveal needs the library {missing[1]}.so.{missing[2]}. On Debian or Ubuntu: "
            f"sudo apt-get install {package}",
            name=error.name,
        ) from None


def reworded(message: str) -> str:
    """Spells the program's flags as keyword arguments."""
    from foveal import _core

    keywords = {name.replace("_", "-"): name for name in _core.option_names()}
    keywords |= {name: f"{name}=True" for name in ("resume", "overwrite")}
    return re.sub(r"(?<= )--([\w-]+)", lambda flag: keywords.get(flag[1], flag[0]), message)


def exception_for(message: str) -> Exception:
    message = reworded(message)
    for phrase, kind in _OWN_CAUSES.items():
        if phrase in message:
            return kind(message)
    code = _SYSTEM_CAUSES.get(message.rpartition(": ")[2])
    return ValueError(message) if code is None else OSError(code, message)


def warn_of_skipped(messages: list[str]) -> None:
    """On behalf of the caller's caller."""
    if messages:
        warnings.warn(f"images left out: {len(messages)}, such as {messages[0]!r}", stacklevel=3)
