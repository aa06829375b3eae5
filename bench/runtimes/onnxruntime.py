"""ONNX Runtime, with all its graph optimisations. It has no 16-bit products on x86."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import onnx
import onnxruntime as ort
import torch
from onnxruntime import quantization

from bench.accuracy import calibrated
from bench.contender import Layout, Peer, Setting, usual_layouts
from bench.paths import cached
from bench.pillow import Floats
from bench.process import Process, peer_process
from bench.workloads import Workload

#: Weights of 7 bits cannot saturate AVX2's multiply-add, and are no slower.
WEIGHTS = {"weight_type": quantization.QuantType.QInt8, "per_channel": True, "reduce_range": True}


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


def exported(workload: Workload, opset: int) -> Path:
    return cached(workload.folder / f"onnx-{opset}", partial(export, workload, opset)) / "model.onnx"


def without_shapes(file: Path) -> onnx.ModelProto:
    """The quantiser transposes weights, and then trips over their recorded shapes."""
    model = onnx.load(file)
    model.graph.ClearField("value_info")
    return model


def dynamic_int8(workload: Workload, opset: int) -> Path:
    def quantise(folder: Path) -> None:
        source = without_shapes(exported(workload, opset))
        quantization.quantize_dynamic(source, folder / "model.onnx", ["MatMul"], **WEIGHTS)

    return cached(workload.folder / f"onnx-{opset}-dynamic", quantise) / "model.onnx"


def static_int8(workload: Workload) -> Path:
    def quantise(images: list[Floats], folder: Path) -> None:
        feeds = iter([{"pixels": image} for image in images])
        quantization.quantize_static(
            without_shapes(exported(workload, 20)),
            folder / "model.onnx",
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            # What lies between a transformer's products has no fused 8-bit form.
            op_types_to_quantize=["MatMul", "Gemm", "Conv"] if workload.attends else None,
            activation_type=quantization.QuantType.QUInt8,
            **WEIGHTS,
        )

    return calibrated(workload, "onnx-20-static", quantise) / "model.onnx"


def infer(session: ort.InferenceSession, pixels: Floats) -> Floats:
    output: Floats = session.run(None, {"pixels": pixels})[0]
    return output


def open_model(workload: Workload, threads: int, file: Callable[[], Path], layout: Layout) -> Peer:
    options = ort.SessionOptions()
    # Streams share a session, and each computes on its caller's thread.
    options.intra_op_num_threads = threads // layout.streams
    options.add_free_dimension_override_by_name("batch", layout.batch)
    session = ort.InferenceSession(file(), options, ["CPUExecutionProvider"])
    return Peer(workload, threads, layout, [partial(infer, session)] * layout.streams)


def optimise(source: Path, folder: Path) -> None:
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 1)
    options.optimized_model_filepath = str(folder / "model.onnx")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
    ort.InferenceSession(source, options, ["CPUExecutionProvider"])


def processes(workload: Workload, threads: int, file: Callable[[], Path]) -> list[Process]:
    """From a graph that was optimised before, with and without packing its weights."""
    source = file()
    folder = cached(source.with_name(f"optimised-{ort.__version__}"), partial(optimise, source))
    process = partial(peer_process, workload, "onnxruntime", folder / "model.onnx")
    return [process({"threads": threads, "prepack": True}), process({"threads": threads, "prepack": False}, "unpacked")]


def settings(workload: Workload, threads: int) -> Iterator[Setting]:
    def setting(bits: int, description: str, file: Callable[[], Path]) -> Setting:
        opener, starter = partial(open_model, workload, threads, file), partial(processes, workload, threads, file)
        return Setting(bits, description, opener, usual_layouts(workload, threads), starter, file)

    # From opset 23, attention is one operation.
    for opset in (20, 23) if workload.attends else (20,):
        yield setting(32, f"fp32, opset {opset}", partial(exported, workload, opset))
        # Dynamic quantisation has no fast convolution.
        if workload.attends:
            yield setting(8, f"dynamic int8, opset {opset}", partial(dynamic_int8, workload, opset))
    yield setting(8, "static int8", partial(static_int8, workload))
