"""Opening a model, and running it on pictures."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import index
from pathlib import Path
from typing import Literal, TypeAlias, TypeVar, overload

import numpy as np

from foveal import _core
from foveal._arrays import Array, Floats, as_array, as_floats
from foveal._errors import warn_of_skipped
from foveal._inputs import Item, PathLike, Picture, in_parts, item_of, kept_item_of, listed
from foveal._options import Device, Gates, Size, engine, say, spelled
from foveal._results import Explanation, Prediction

#: Takes the position of a picture that failed, and the exception that would have been raised.
ErrorHandler: TypeAlias = Callable[[int, Exception], object]
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class _Source:
    """All that decides which model opens."""

    name: str
    engine: tuple[int, int, Device]
    changes: dict[str, str]
    is_config: bool = False
    fast_decode: bool = False


def _results(
    run: Callable[[list[Item], bool], list[_Result | Exception]],
    pictures: Iterable[Picture],
    on_error: ErrorHandler | None,
) -> Iterator[_Result | None]:
    """Each picture's result, or None for a failure that was handled."""
    position = 0
    for part in in_parts(pictures):
        results = iter(run([item for item in part if not isinstance(item, Exception)], on_error is None))
        for item in part:
            result = item if isinstance(item, Exception) else next(results)
            if isinstance(result, Exception):
                if not isinstance(item, str):
                    result.add_note(f"This is picture {position}, counting from 0.")
                elif isinstance(result, IsADirectoryError):
                    result.add_note("foveal.find_images(folder) lists the pictures in a folder.")
                if on_error is None:
                    raise result
                on_error(position, result)
                yield None
            else:
                yield result
            position += 1


class Model:
    """A network with its preprocessing and labels. See `load`.

    Any number of threads may call it at once. It survives `fork`, and is pickled as the call that opened it.
    """

    def __init__(self, source: _Source, verbose: bool = False) -> None:
        #: As it was given to `load`.
        self.name = source.name
        self._source = replace(source, name=os.path.abspath(source.name)) if os.path.exists(source.name) else source
        self._native = _core.load(
            source.name,
            source.is_config,
            engine(*source.engine),
            source.changes,
            source.fast_decode,
            partial(say, verbose=verbose),
        )

    def __reduce__(self) -> tuple[type["Model"], tuple[_Source]]:
        if self._source.is_config:
            raise TypeError("a model with random weights cannot be pickled")
        return Model, (self._source,)

    def __repr__(self) -> str:
        return f"<foveal.Model {self.name!r}: {self.family}, {len(self.labels)} classes>"

    @property
    def family(self) -> str:
        """The kind of checkpoint, such as "transformers dinov2"."""
        return self._native.family()

    @cached_property
    def labels(self) -> list[str]:
        """One for each class. Empty for a model without a classifier."""
        return self._native.labels()

    @property
    def multi_label(self) -> bool:
        """Whether each class is scored on its own, so that a picture may have several or none."""
        return self._native.multi_label()

    @property
    def input_shape(self) -> tuple[int, ...]:
        """(channels, height, width), as the preprocessing makes it."""
        return tuple(self._native.input_shape(1)[1:])

    @overload
    def predict(  # type: ignore[overload-overlap]
        self, pictures: Picture, top: int = 5, *, on_error: ErrorHandler | None = None
    ) -> list[Prediction]: ...
    @overload
    def predict(
        self, pictures: Iterable[Picture], top: int = 5, *, on_error: ErrorHandler | None = None
    ) -> list[list[Prediction]]: ...
    def predict(
        self, pictures: Picture | Iterable[Picture], top: int = 5, *, on_error: ErrorHandler | None = None
    ) -> list[Prediction] | list[list[Prediction]]:
        """The `top` best classes of a picture, best first. Several pictures give a list of those lists.

        A picture that fails raises an exception. With `on_error`, that is called with the picture's position and
        the exception instead, and its list is empty.
        """
        several, alone = listed(pictures)
        rows = _results(lambda items, strict: self._native.predict(items, strict, index(top)), several, on_error)
        best = [[Prediction(*fields) for fields in row or ()] for row in rows]
        return best[0] if alone else best

    def embed(
        self,
        pictures: Picture | Iterable[Picture],
        *,
        pool: Literal["native", "cls", "mean"] = "native",
        normalize: bool = False,
        on_error: ErrorHandler | None = None,
    ) -> Floats:
        """The embeddings [pictures, width], or [width] for a picture on its own.

        `pool` takes the model's own embedding, the class token, or the mean over the patches. `normalize` scales
        each to length 1. `on_error` is as in `predict`, and leaves a row of NaN.
        """
        several, alone = listed(pictures)
        embed = self._native.embed
        rows = list(_results(lambda items, strict: embed(items, strict, pool, bool(normalize)), several, on_error))
        blank = np.full(self._native.embedding_width(pool), np.nan, np.float32)
        matrix = np.array([blank if row is None else row for row in rows], np.float32).reshape(-1, len(blank))
        return matrix.reshape(-1) if alone else matrix

    @cached_property
    def _explainer(self) -> _core.Explainer:
        return _core.Explainer(self._native)

    def _class_of(self, target: int | str | None) -> int | None:
        if isinstance(target, str):
            return self._explainer.find_class(target)
        return None if target is None else index(target)

    def explain(self, picture: Picture, target: int | str | None = None, *, attention: bool = False) -> Explanation:
        """What the model looks at in a picture, with its patch tokens.

        `target` is the index or the name of the class to show the evidence for, and defaults to the best.
        `attention` keeps every attention weight of a ViT, which takes 22 MB for ViT-B.
        """
        fields = self._explainer.explain([item_of(picture)], self._class_of(target), bool(attention))
        fields["target"] = fields["target"] and Prediction(*fields["target"])
        fields["predictions"] = [Prediction(*each) for each in fields["predictions"]]
        return Explanation(**fields)

    def write_explanations(
        self,
        pictures: Picture | Iterable[Picture],
        folder: PathLike,
        target: int | str | None = None,
        *,
        overwrite: bool = False,
    ) -> Path:
        """As `foveal explain`: writes a picture for each into `folder`, and returns the page that shows them all.

        A file that cannot be read is left out, with a warning. `overwrite` replaces files of the same names.
        """
        several, _ = listed(pictures)
        items = [kept_item_of(picture, several) for picture in several]
        page, skipped = self._explainer.write(items, folder, self._class_of(target), bool(overwrite))
        warn_of_skipped(skipped)
        return page

    def __call__(self, pixels: Array) -> Floats:
        """From preprocessed pixels [batch, channels, height, width] to logits [batch, classes].

        A model without a classifier gives its embeddings.
        """
        array = as_array(pixels)
        if array.dtype.kind != "f":
            raise TypeError(f"expected preprocessed pixels, which are floats, got {array.dtype}. Use predict or embed")
        return self._native.run(as_floats(array))


def native_of(model: Model) -> _core.Model:
    if not isinstance(model, Model):
        raise TypeError(f"expected a model from foveal.load, got {type(model).__name__}")
    return model._native


def load(
    model: PathLike = "google/vit-base-patch16-224",
    *,
    precision: int = 16,
    threads: int = 0,
    device: Device = "cpu",
    image_size: Size | None = None,
    add_gates: Gates | None = None,
    fast_decode: bool = False,
    verbose: bool = True,
) -> Model:
    """Opens a model folder, or a Hub name with an optional "@revision".

    Args:
        precision: The width in bits of the matrix products' operands.
        threads: 0 follows the process's affinity, its CPU quota and OMP_NUM_THREADS.
        device: "cuda" needs a package that was built with it.
        image_size: Replaces the checkpoint's input size. A ViT resamples its positions to suit.
        add_gates: Adds gates to a ResNet. They start out leaving its output unchanged.
        fast_decode: Lets a large JPEG file shrink as it decodes. Its pixels are then near Pillow's, but not equal.
        verbose: Announces each large download on standard error.
    """
    changes = spelled({"image_size": image_size, "add_gates": add_gates})
    return Model(
        _Source(os.fsdecode(model), (precision, threads, device), changes, fast_decode=bool(fast_decode)), verbose
    )


def load_config(config: PathLike, *, precision: int = 16, threads: int = 0, device: Device = "cpu") -> Model:
    """A network with random weights, from a JSON file of its constructor's arguments."""
    return Model(_Source(os.fsdecode(config), (precision, threads, device), {}, is_config=True))
