"""Arrays from any library, as NumPy arrays."""

from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float32]


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


#: What NumPy can make an array of, or an array in host memory that speaks DLPack, such as a PyTorch tensor.
Array: TypeAlias = ArrayLike | SupportsDLPack


def as_array(value: Any) -> NDArray[Any]:
    """Shares the memory where it can."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        array = np.asarray(value)
    else:
        try:
            # PyTorch refuses to export a tensor that records gradients.
            array = np.from_dlpack(value.detach() if hasattr(value, "detach") else value)
        except (BufferError, RuntimeError) as error:
            raise TypeError(f"expected an array in host memory, of a type that NumPy has: {error}") from None
    if array.dtype.kind not in "buif":
        raise TypeError(f"expected an array of real numbers, got {type(value).__name__} of {array.dtype}")
    return array


def as_floats(value: Array) -> Floats:
    """Copies only what is not already contiguous, aligned float32."""
    array = np.asarray(as_array(value), np.float32, order="C")
    return array if array.flags.aligned else array.copy()
