"""Runs and trains attention-based image models.

model = foveal.load("google/vit-base-patch16-224")
print(model.predict("cat.jpg")[0].label)
"""

from foveal._errors import require_libraries

require_libraries()

from foveal import _core, nn
from foveal._inputs import Picture, find_images
from foveal._measure import Comparison, Evaluation, compare_with_32_bits, evaluate
from foveal._model import Model, load, load_config
from foveal._results import Explanation, Prediction
from foveal._training import Epoch, FitOptions, Score, TrainOptions, TrainResult, fit, train
from foveal._value import Value, manual_seed

__version__: str = _core.version

__all__ = [
    "Comparison",
    "Epoch",
    "Evaluation",
    "Explanation",
    "FitOptions",
    "Model",
    "Picture",
    "Prediction",
    "Score",
    "TrainOptions",
    "TrainResult",
    "Value",
    "compare_with_32_bits",
    "evaluate",
    "find_images",
    "fit",
    "load",
    "load_config",
    "manual_seed",
    "nn",
    "train",
]
