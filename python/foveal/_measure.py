"""Measuring a model on labelled pictures."""

import os
from dataclasses import dataclass

from foveal._inputs import PathLike
from foveal._model import Model, native_of


@dataclass(frozen=True)
class Evaluation:
    """How a classifier did. The last three fields are for a multi-label model."""

    #: The part of the data that was used: "test", "validation", "train" or "all".
    split: str
    classes: int
    #: The number that were classified.
    images: int
    #: The fraction of images with a label among the best class, or the best five.
    top1: float
    top5: float
    loss: float
    macro_f1: float
    #: "PATH: cause" for each image that could not be read, and counts in no measure.
    skipped: list[str]
    mean_average_precision: float | None = None
    micro_f1: float | None = None
    exact_match: float | None = None


@dataclass(frozen=True)
class Comparison:
    """How near a model's results are to those that it gives at 32 bits, from exactly decoded pixels."""

    images: int
    #: The fraction of images with the same best class. None for a model without a classifier.
    same_top1: float | None
    #: Between the two embeddings of an image.
    mean_cosine: float
    worst_cosine: float
    worst_image: str
    #: In the logits or, without a classifier, in the embeddings.
    largest_difference: float
    #: As in Evaluation.
    skipped: list[str]


def compare_with_32_bits(model: Model, data: PathLike) -> Comparison:
    """Runs each image both ways. `data` is an image, a folder of them at any depth, or what `evaluate` takes."""
    os.stat(data)
    return Comparison(**native_of(model).compare(data))


def evaluate(model: Model, data: PathLike, *, report: PathLike | None = None) -> Evaluation:
    """The accuracy of a classifier on a folder of class folders, a table of paths and labels, or IDX files.

    Where the data is split, uses the test part, or else the validation part. `report` names an HTML page to
    write, with each class's results and the worst mistakes.
    """
    os.stat(data)
    return Evaluation(**native_of(model).evaluate(data, report or ""))
