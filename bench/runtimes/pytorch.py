"""PyTorch, eager and compiled, in each memory format and float type."""

import copy
import os
from collections.abc import Callable, Iterator
from functools import cache, partial

import torch
import torch._inductor.config

from bench.contender import Layout, Peer, Setting, median_seconds
from bench.paths import CACHE, cached
from bench.pillow import Floats
from bench.process import Process, peer_process
from bench.workloads import Workload

TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(CACHE / "inductor")
# A pool of compiler processes would still be starting up while the first contenders are timed.
torch._inductor.config.compile_threads = 1
torch._inductor.config.freezing = True


@cache
def product_seconds(name: str) -> float:
    a = torch.ones(256, 256, dtype=TYPES[name])
    return min(median_seconds(partial(torch.nn.functional.linear, a, a), 0.05) for _ in range(2))


def training_step(module: torch.nn.Module, name: str, memory_format: torch.memory_format) -> Callable[[Floats], Floats]:
    """As in src/tasks/training_step.cpp: cross-entropy and AdamW with clipping, on float32 weights."""
    optimizer = torch.optim.AdamW(module.train().requires_grad_().parameters(), 1e-6, weight_decay=0.05, fused=True)

    def step(values: Floats) -> Floats:
        with torch.enable_grad(), torch.autocast("cpu", TYPES[name], enabled=name != "fp32"):
            logits = module(torch.from_numpy(values).to(memory_format=memory_format))
            loss = torch.nn.functional.cross_entropy(logits, torch.arange(len(values)) % logits.shape[1])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(module.parameters(), 1, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        output: Floats = logits.detach().float().numpy()
        return output

    return step


def open_model(
    workload: Workload, threads: int, name: str, channels_last: bool, compiled: bool, layout: Layout
) -> Peer:
    form = {"dtype": TYPES[name], "memory_format": torch.channels_last if channels_last else torch.preserve_format}
    module = copy.deepcopy(workload.module).to(**form | ({"dtype": torch.float32} if workload.trains else {}))
    if compiled:
        module = torch.compile(module, dynamic=False, fullgraph=True)
    if workload.trains:
        return Peer(workload, threads, layout, [training_step(module, name, form["memory_format"])])

    # Each of these steps would cost a small layer a microsecond, so only those that are needed run.
    def plain(values: Floats) -> Floats:
        output: Floats = module(torch.from_numpy(values)).numpy()
        return output

    def converted(values: Floats) -> Floats:
        output: Floats = module(torch.from_numpy(values).to(**form)).float().numpy()
        return output

    return Peer(workload, threads, layout, [converted if channels_last or name != "fp32" else plain])


def processes(workload: Workload, threads: int) -> list[Process]:
    """Maps a pickle of the whole module, which is quicker than its library's loader."""
    folder = cached(workload.folder / "pytorch", lambda draft: torch.save(workload.module, draft / "module.pt"))
    return [peer_process(workload, "pytorch", folder / "module.pt", {"threads": threads})]


def settings(workload: Workload, threads: int, compile: bool = True) -> Iterator[Setting]:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    # Forgets the last workload, whose modules would count against the limit on recompiling.
    torch.compiler.reset()
    channels_last = any(isinstance(part, torch.nn.BatchNorm2d) for part in workload.module.modules())
    for name, dtype in TYPES.items():
        # An emulated type would take minutes to lose.
        if product_seconds(name) > 1.5 * product_seconds("fp32"):
            continue
        for compiled in (False, True) if compile else (False,):
            description = ", ".join([name] + ["channels last"] * channels_last + ["compiled"] * compiled)
            opener = partial(open_model, workload, threads, name, channels_last, compiled)
            starter = partial(processes, workload, threads) if name == "fp32" and not compiled else list
            yield Setting(8 * dtype.itemsize, description, opener, [Layout(batch=workload.batch or 4)], starter)
