"""PyTorch at its best, in a process of its own so that all contenders can compile at once."""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from .engine import RATE
from .models import random_batch, random_model, random_pixels

THREADS = torch.get_num_threads()
#: A CUDA graph does not keep alive the tensors that it works on.
_captured: list[object] = []


@dataclass(frozen=True)
class Setting:
    title: str
    dtype: torch.dtype
    #: Inductor's max-autotune, and cuDNN's attention ahead of FlashAttention.
    autotune: bool
    trains: bool = False


PLAIN = Setting("fp16, compiled", torch.float16, False)
PLAIN_BF16 = Setting("bf16, compiled", torch.bfloat16, False)
TUNED = Setting("bf16, max-autotune", torch.bfloat16, True)
PLAIN_TRAINING = Setting("bf16 autocast, compiled", torch.bfloat16, False, trains=True)
TUNED_TRAINING = Setting("bf16 autocast, max-autotune", torch.bfloat16, True, trains=True)
TRAINING_BATCH = 64


def milliseconds(run: Callable[[], object]) -> float:
    """The median of a quarter of a second's runs, after as long a warm-up."""
    times: list[float] = []
    deadline = time.perf_counter() + 0.5
    while (start := time.perf_counter()) < deadline:
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[len(times) // 2 :])


def compiled(function: Callable[..., Tensor], setting: Setting, pipe: Connection) -> Callable[..., Tensor]:
    """Compiles, waits to have the GPU alone, and only then lets cuDNN and Triton time their kernels."""
    from torch._functorch import config as autograd_config
    from torch._inductor import compile_fx, config

    autograd_config.force_non_lazy_backward_lowering = setting.trains
    config.freezing = not setting.trains
    config.max_autotune = setting.autotune
    torch.backends.cudnn.benchmark = True

    def compile_and_wait(graph: torch.fx.GraphModule, inputs: list[Any]) -> Any:
        result = compile_fx.compile_fx(graph, inputs)
        pipe.send("compiled")
        pipe.recv()
        return result

    result: Callable[..., Tensor] = torch.compile(function, fullgraph=True, backend=compile_and_wait)
    return result


def capture(work: Callable[[], Tensor]) -> tuple[torch.cuda.CUDAGraph, Tensor]:
    """Warms up on a side stream, which PyTorch asks for where there is a backward pass."""
    _captured.append(work)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        return graph, work()


def record(name: str, pixels: Tensor, setting: Setting, pipe: Connection) -> tuple[torch.cuda.CUDAGraph, Tensor]:
    layout: dict[str, Any] = {"dtype": setting.dtype, "memory_format": torch.channels_last}
    model = random_model(name).cuda().to(**layout)
    forward = compiled(lambda x: model(x.to(**layout)).float(), setting, pipe)
    return capture(lambda: forward(pixels))


def inference(name: str, batch: int, setting: Setting, pipe: Connection) -> list[Callable[[], object]]:
    """A batch from host to host, and on the GPU alone."""
    torch.set_grad_enabled(False)
    pixels = random_pixels(batch)
    resident, pinned = pixels.cuda(), pixels.pin_memory()
    graph, output = record(name, resident, setting, pipe)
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

    torch.set_num_threads(THREADS)
    return [min(plain, staged, key=milliseconds), replay]


def training(name: str, batch: int, setting: Setting, pipe: Connection) -> list[Callable[[], object]]:
    """An AdamW step, from a batch in pinned memory to the loss."""
    layout: dict[str, Any] = {"memory_format": torch.channels_last}
    model = random_model(name).train().cuda().to(**layout)
    optimizer = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0, fused=True, capturable=True)
    pinned = [part.pin_memory() for part in random_batch(batch)]
    resident = [part.cuda() for part in pinned]
    forward = compiled(lambda x, y: functional.cross_entropy(model(x.contiguous(**layout)), y), setting, pipe)

    def step() -> Tensor:
        optimizer.zero_grad()
        with torch.autocast("cuda", setting.dtype, cache_enabled=False):
            loss = forward(*resident)
        torch.autograd.backward(loss)
        optimizer.step()
        return loss.detach()

    graph, loss = capture(step)

    def replay() -> float:
        for source, target in zip(pinned, resident, strict=True):
            target.copy_(source, non_blocking=True)
        graph.replay()
        return float(loss)

    return [replay]


def serve(name: str, batch: int, setting: Setting, pipe: Connection) -> None:
    """Answers each request with the milliseconds of each measure."""
    os.setpgid(0, 0)
    torch.set_num_threads(2)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "8"
    attention = [SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION]
    with sdpa_kernel(attention[::-1] if setting.autotune else attention, set_priority=True):
        measures = (training if setting.trains else inference)(name, batch, setting, pipe)
    pipe.send("ready")
    while pipe.recv():
        pipe.send([milliseconds(measure) for measure in measures])
