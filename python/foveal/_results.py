"""What a model says about a picture."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from foveal._arrays import Floats


@dataclass(frozen=True, slots=True)
class Prediction:
    """A class, and its probability: the softmax over the classes, or its own sigmoid for a multi-label model."""

    index: int
    label: str
    score: float


@dataclass(frozen=True, eq=False)
class Explanation:
    """What a model looked at in one picture. What does not apply to the model is None or empty.

    Rows and columns are a ViT's patches, or the positions of a ResNet's last feature map.
    """

    #: How `map` was made, such as "attention rollout" or "Grad-CAM".
    method: str
    #: The class that `map` is the evidence for, and the five best.
    target: Prediction | None
    predictions: list[Prediction]
    #: [rows, columns], from 0 to 1.
    map: Floats = field(repr=False)
    #: [heads, rows, columns]: the attention that a ViT's class token pays each patch in the last block.
    heads: Floats | None = field(repr=False)
    #: [blocks, heads, queries, keys], if it was asked for. The patches are the last tokens, row by row.
    attention: Floats | None = field(repr=False)
    #: [rows, columns, width]: the patch tokens as the model pools them, or the last feature map.
    patches: Floats = field(repr=False)
    #: [rows, columns]: the length of each of a ViT's patch tokens as it leaves the last block.
    norms: Floats | None = field(repr=False)
    #: [rows, columns, 3]: `patches` along their first principal components. Only without a classifier.
    components: Floats | None = field(repr=False)
    #: The factors by which each SE or GCT gate scaled its channels, in the order the gates run.
    gates: dict[str, Floats] = field(repr=False)
    #: [height, width, channels]: the whole picture, upright, at a size for viewing.
    photo: NDArray[np.uint8] = field(repr=False)
    #: `map` laid over `photo`, in RGB. Patches whose `norms` are outliers take their neighbours' colour.
    picture: NDArray[np.uint8] = field(repr=False)
    #: The top, left, height and width of the rows and columns, in fractions of the photo.
    region: tuple[float, float, float, float]
