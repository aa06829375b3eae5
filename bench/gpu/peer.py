"""PyTorch at its best, in a process of its own so that all contenders can compile at once."""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from .models import random_model, random_pixels


@dataclass(frozen=True)
class Setting:
    title: str
    dtype: torch.dtype
    #: Inductor's max-autotune, and cuDNN's attention ahead of FlashAttention.
    autotune: bool


SETTINGS = Setting("fp16, compiled", torch.float16, False), Setting("bf16, max-autotune", torch.bfloat16, True)


def milliseconds(run: Callable[[], object]) -> float:
    """The median of a quarter of a second's runs, after as long a warm-up."""
    times: list[float] = []
    deadline = time.perf_counter() + 0.5
    while (start := time.perf_counter()) < deadline:
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[len(times) // 2 :])


def record(name: str, pixels: torch.Tensor, setting: Setting, pipe: Connection) -> tuple[torch.cuda.CUDAGraph, Any]:
    """Compiles, waits to have the GPU alone, and only then lets cuDNN and Triton time their kernels."""
    from torch._inductor import compile_fx, config

    config.freezing = True
    config.max_autotune = setting.autotune
    torch.backends.cudnn.benchmark = True

    def compile_and_wait(graph: torch.fx.GraphModule, inputs: list[Any]) -> Any:
        compiled = compile_fx.compile_fx(graph, inputs)
        pipe.send("compiled")
        pipe.recv()
        return compiled

    layout: dict[str, Any] = {"dtype": setting.dtype, "memory_format": torch.channels_last}
    model = random_model(name).cuda().to(**layout)
    forward = torch.compile(lambda x: model(x.to(**layout)).float(), fullgraph=True, backend=compile_and_wait)
    attention = [SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION]
    with sdpa_kernel(attention[::-1] if setting.autotune else attention, set_priority=True):
        for _ in range(3):
            forward(pixels)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            output = forward(pixels)
    return graph, (output, forward)


def serve(name: str, batch: int, setting: Setting, pipe: Connection) -> None:
    """Answers each request with the milliseconds from host to host, and on the GPU alone."""
    os.setpgid(0, 0)
    torch.set_grad_enabled(False)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "8"
    pixels = random_pixels(batch)
    resident, pinned = pixels.cuda(), pixels.pin_memory()
    graph, (output, _keep_alive) = record(name, resident, setting, pipe)
    torch.set_num_threads(threads)
    result = output.cpu()
    pieces = list(zip(*(tensor.split(16) for tensor in (pixels, pinned, resident)), strict=True))

    def plain() -> None:
        resident.copy_(pixels, non_blocking=True)
        graph.replay()
        result.copy_(output)

    def staged() -> None:
        for source, stage, target in pieces:
            target.copy_(stage.copy_(source), non_blocking=True)
        graph.replay()
        result.copy_(output)

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    upload = min(plain, staged, key=milliseconds)
    pipe.send("ready")
    while pipe.recv():
        pipe.send((milliseconds(upload), milliseconds(replay)))
