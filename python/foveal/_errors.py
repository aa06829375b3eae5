"""Turns the library's failures into Python's exceptions."""

import errno
import importlib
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

#: The codes of foveal/coded_error.h that are no kind of OSError. 0 stands for none.
_KINDS: dict[int, type[Exception]] = {0: ValueError, errno.ENOMEM: MemoryError, errno.ERANGE: FloatingPointError}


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
    """Spells the program's flags as keyword arguments, but not a file name that holds one."""
    from foveal import _core

    keywords = {name.replace("_", "-"): name for name in _core.option_names()}
    keywords |= {name: f"{name}=True" for name in ("resume", "overwrite")}
    return re.sub(r"(?<= )--([\w-]+)(?![\w/-]|\.\w)", lambda flag: keywords.get(flag[1], flag[0]), message)


def exception_for(code: int, message: str) -> Exception:
    """OSError chooses its own subclass by the code."""
    message = reworded(message)
    return _KINDS[code](message) if code in _KINDS else OSError(code, message)


def warn_of_skipped(messages: list[str]) -> None:
    """On behalf of the caller's caller."""
    if messages:
        warnings.warn(f"images left out: {len(messages)}, such as {messages[0]!r}", stacklevel=3)
