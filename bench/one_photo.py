"""A peer's whole program for one photo, which imports no more than it needs.

Its arguments are the runtime, the model's file, the runtime's options and the pipeline as JSON, and the photo.
"""

import json
import sys
from pathlib import Path
from typing import Any

from bench.pillow import Floats, Pipeline


def openvino(file: str, options: dict[str, Any], pixels: Floats) -> Any:
    import openvino as ov

    return ov.Core().compile_model(file, "CPU", options)(pixels)[0]


def onnxruntime(file: str, options: dict[str, Any], pixels: Floats) -> Any:
    import onnxruntime as ort

    session = ort.SessionOptions()
    session.intra_op_num_threads = options["threads"]
    session.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session.add_session_config_entry("session.disable_prepacking", "0" if options["prepack"] else "1")
    return ort.InferenceSession(file, session, ["CPUExecutionProvider"]).run(None, {"pixels": pixels})[0]


def pytorch(file: str, options: dict[str, Any], pixels: Floats) -> Any:
    import torch

    torch.set_num_threads(options["threads"])
    return torch.load(file, mmap=True, weights_only=False)(torch.from_numpy(pixels))


if __name__ == "__main__":
    runtime, file, options, pipeline, photo = sys.argv[1:]
    run = {"openvino": openvino, "onnxruntime": onnxruntime, "pytorch": pytorch}[runtime]
    print(run(file, json.loads(options), Pipeline(**json.loads(pipeline))(Path(photo))[None]).argmax())
