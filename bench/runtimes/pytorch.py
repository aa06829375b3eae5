"""PyTorch, eager and compiled, in each memory format and float type."""

import copy
import os
from collections.abc import Iterator
from functools import cache, partial

import torch
import torch._inductor.config

from bench.contender import Layout, Peer, Setting, median_seconds
from bench.paths import CACHE
from bench.workloads import Floats, Workload

TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(CACHE / "inductor")
# A pool of compiler processes would still be starting up while the first contenders are timed.
torch._inductor.config.compile_threads = 1
torch._inductor.config.freezing = True


@cache
def product_seconds(name: str) -> float:
    a = torch.ones(256, 256, dtype=TYPES[name])
    return min(median_seconds(partial(torch.nn.functional.linear, a, a), 0.05) for _ in range(2))


def open_model(workload: Workload, name: str, channels_last: bool, compiled: bool, layout: Layout) -> Peer:
    form = {"dtype": TYPES[name], "memory_format": torch.channels_last if channels_last else torch.preserve_format}
    module = copy.deepcopy(workload.module).to(**form)
    if compiled:
        module = torch.compile(module, dynamic=False, fullgraph=True)

    # Each of these steps would cost a small layer a microsecond, so only those that are needed run.
    def plain(values: Floats) -> Floats:
        output: Floats = module(torch.from_numpy(values)).numpy()
        return output

    def converted(values: Floats) -> Floats:
        output: Floats = module(torch.from_numpy(values).to(**form)).float().numpy()
        return output

    return Peer(workload, layout, [converted if channels_last or name != "fp32" else plain])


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
            opener = partial(open_model, workload, name, channels_last, compiled)
            yield Setting(8 * dtype.itemsize, description, opener, [Layout(batch=4)])
