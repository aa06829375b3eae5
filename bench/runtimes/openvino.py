"""OpenVINO, converted straight from PyTorch so that attention stays one operation."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import openvino as ov
import torch

from bench.contender import Layout, Peer, Setting, usual_layouts
from bench.paths import cached
from bench.workloads import Floats, Workload


def convert(workload: Workload, folder: Path) -> None:
    model = ov.convert_model(workload.module, example_input=torch.from_numpy(workload.random_input()))
    ov.save_model(model, folder / "f32.xml", compress_to_fp16=False)
    ov.save_model(model, folder / "f16.xml", compress_to_fp16=True)


def infer(request: ov.InferRequest, pixels: Floats) -> Floats:
    output: Floats = request.infer(pixels, share_inputs=True, share_outputs=True)[0]
    return output


def open_model(workload: Workload, threads: int, weights: str, operands: str, layout: Layout) -> Peer:
    core = ov.Core()
    folder = cached(workload.folder / f"openvino-{ov.__version__.split('-')[0]}", partial(convert, workload))
    model = core.read_model(folder / f"{weights}.xml")
    model.reshape([layout.batch, *workload.shape[1:]])
    config = {
        "PERFORMANCE_HINT": "LATENCY" if layout.streams == 1 else "THROUGHPUT",
        "NUM_STREAMS": str(layout.streams),
        "INFERENCE_NUM_THREADS": threads,
        # Left alone, it picks bf16 where it can.
        "INFERENCE_PRECISION_HINT": operands,
    }
    compiled = core.compile_model(model, "CPU", config)
    return Peer(workload, layout, [partial(infer, compiled.create_infer_request()) for _ in range(layout.streams)])


def settings(workload: Workload, threads: int) -> Iterator[Setting]:
    def setting(bits: int, description: str, weights: str, operands: str) -> Setting:
        return Setting(bits, description, partial(open_model, workload, threads, weights, operands), layouts)

    layouts = usual_layouts(threads)
    yield setting(32, "fp32", "f32", "f32")
    yield setting(16, "fp32, weights in fp16", "f16", "f32")
    # Asked for a format that the processor lacks, it would run fp32 under that name.
    native = ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    for name, operands in (("bf16", "bf16"), ("fp16", "f16")):
        if name.upper() in native:
            yield setting(16, name, "f32", operands)
