"""OpenVINO, converted straight from PyTorch so that attention stays one operation."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import openvino as ov
import torch

from bench.accuracy import Agreement, calibrated, compare, reference
from bench.contender import Layout, Peer, Setting, usual_layouts
from bench.paths import cached
from bench.pillow import Floats
from bench.process import Process, peer_process
from bench.workloads import Workload

NAME = f"openvino-{ov.__version__.split('-')[0]}"


def convert(workload: Workload, folder: Path) -> None:
    model = ov.convert_model(workload.module, example_input=torch.from_numpy(workload.random_input()))
    ov.save_model(model, folder / "f32.xml", compress_to_fp16=False)
    ov.save_model(model, folder / "f16.xml", compress_to_fp16=True)


def quantise(workload: Workload, images: list[Floats], folder: Path) -> None:
    import nncf

    kind = nncf.ModelType.TRANSFORMER if workload.attends else None
    model = read(workload, "f32", 1)
    # Its progress bars go to standard output.
    with redirect_stdout(sys.stderr):
        quantised = nncf.quantize(model, nncf.Dataset(images), model_type=kind, subset_size=len(images))
    ov.save_model(quantised, folder / "int8.xml", compress_to_fp16=False)


def file_of(workload: Workload, weights: str) -> Path:
    if weights == "int8":
        return calibrated(workload, f"{NAME}-nncf", partial(quantise, workload)) / "int8.xml"
    return cached(workload.folder / NAME, partial(convert, workload)) / f"{weights}.xml"


def read(workload: Workload, weights: str, batch: int) -> ov.Model:
    model = ov.Core().read_model(file_of(workload, weights))
    model.reshape([batch, *workload.shape[1:]])
    return model


def infer(request: ov.InferRequest, pixels: Floats) -> Floats:
    output: Floats = request.infer(pixels, share_inputs=True, share_outputs=True)[0]
    return output


def config_for(threads: int, operands: str, streams: int = 1) -> dict[str, object]:
    return {
        "PERFORMANCE_HINT": "LATENCY" if streams == 1 else "THROUGHPUT",
        "NUM_STREAMS": str(streams),
        "INFERENCE_NUM_THREADS": threads,
        # Left alone, it picks bf16 where it can.
        "INFERENCE_PRECISION_HINT": operands,
    }


def open_model(workload: Workload, threads: int, weights: str, operands: str, layout: Layout) -> Peer:
    config = config_for(threads, operands, layout.streams)
    compiled = ov.Core().compile_model(read(workload, weights, layout.batch), "CPU", config)
    streams = [partial(infer, compiled.create_infer_request()) for _ in range(layout.streams)]
    return Peer(workload, threads, layout, streams)


def processes(workload: Workload, threads: int, weights: str, operands: str) -> list[Process]:
    """From a file of fixed shape, with and without OpenVINO's cache of compiled models."""

    def save(folder: Path) -> None:
        ov.save_model(read(workload, weights, 1), folder / "model.xml", compress_to_fp16=False)

    source = file_of(workload, weights)
    folder = cached(source.with_name(f"{weights}-batch-1"), save)
    config = config_for(threads, operands)
    caching = config | {"CACHE_DIR": str(folder / "compiled")}
    ov.Core().compile_model(folder / "model.xml", "CPU", caching)
    process = partial(peer_process, workload, "openvino", folder / "model.xml")
    return [process(config), process(caching, "compiled before")]


def int8_agreement(workload: Workload, inputs: Floats) -> Agreement:
    """The yardstick of the 8-bit contract."""
    outputs = open_model(workload, 0, "int8", "f32", Layout()).outputs(inputs)
    return compare(workload, outputs, reference(workload, inputs))


def settings(workload: Workload, threads: int) -> Iterator[Setting]:
    def setting(bits: int, description: str, weights: str, operands: str) -> Setting:
        opener = partial(open_model, workload, threads, weights, operands)
        starter = partial(processes, workload, threads, weights, operands)
        layouts = usual_layouts(workload, threads)
        return Setting(bits, description, opener, layouts, starter, partial(file_of, workload, weights))

    yield setting(32, "fp32", "f32", "f32")
    yield setting(16, "fp32, weights in fp16", "f16", "f32")
    yield setting(8, "int8", "int8", "f32")
    # Asked for a format that the processor lacks, it would run fp32 under that name.
    native = ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    for name, operands in (("bf16", "bf16"), ("fp16", "f16")):
        if name.upper() in native:
            yield setting(16, name, "f32", operands)
            yield setting(8, f"int8 and {name}", "int8", operands)
