"""ONNX Runtime, with all its graph optimisations. It has no 16-bit products on x86."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import onnxruntime as ort
import torch

from bench.contender import Layout, Peer, Setting, usual_layouts
from bench.paths import cached
from bench.workloads import Floats, Workload


def export(workload: Workload, opset: int, folder: Path) -> None:
    example = torch.from_numpy(workload.random_input(2))
    torch.onnx.export(
        workload.module,
        (example,),
        folder / "model.onnx",
        input_names=["pixels"],
        dynamic_shapes=({0: "batch"},),
        opset_version=opset,
        verbose=False,
    )


def infer(session: ort.InferenceSession, pixels: Floats) -> Floats:
    output: Floats = session.run(None, {"pixels": pixels})[0]
    return output


def open_model(workload: Workload, threads: int, opset: int, layout: Layout) -> Peer:
    options = ort.SessionOptions()
    # Streams share a session, and each computes on its caller's thread.
    options.intra_op_num_threads = threads // layout.streams
    options.add_free_dimension_override_by_name("batch", layout.batch)
    folder = cached(workload.folder / f"onnx-{opset}", partial(export, workload, opset))
    session = ort.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
    return Peer(workload, layout, [partial(infer, session)] * layout.streams)


def settings(workload: Workload, threads: int) -> Iterator[Setting]:
    # From opset 23, attention is one operation.
    attends = any("Attention" in type(part).__name__ for part in workload.module.modules())
    for opset in (20, 23) if attends else (20,):
        yield Setting(32, f"fp32, opset {opset}", partial(open_model, workload, threads, opset), usual_layouts(threads))
