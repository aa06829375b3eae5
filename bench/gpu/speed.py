"""Times Foveal against PyTorch on ViT-B/16 and SE-ResNet-50. Fails if Foveal is ever the slower, or a peer is missing.

All peers compile at once. As each gets ready, the others are paused while it takes turns with Foveal.
"""

import contextlib
import functools
import multiprocessing
import os
import signal
import statistics
import sys
import time
from collections.abc import Iterable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

import torch

from .engine import Engine
from .models import random_model, random_pixels
from .peer import SETTINGS, Setting, milliseconds, serve

ROUNDS = 3
MOST_SECONDS = 480


class Peer:
    def __init__(self, name: str, batch: int, setting: Setting) -> None:
        context = multiprocessing.get_context("spawn")
        self.name, self.batch, self.title = name, batch, setting.title
        self.pipe, theirs = context.Pipe()
        self.process: BaseProcess = context.Process(target=serve, args=(name, batch, setting, theirs))
        self.process.start()

    def ask(self) -> tuple[float, float]:
        self.pipe.send(True)
        answer: tuple[float, float] = self.pipe.recv()
        return answer


def send(number: signal.Signals, peers: Iterable[Peer]) -> None:
    """Each peer leads a process group, which holds its compilers."""
    for peer in peers:
        assert peer.process.pid
        with contextlib.suppress(ProcessLookupError):
            os.killpg(peer.process.pid, number)


@functools.cache
def engine_for(name: str) -> Engine:
    return Engine(name, random_model(name), 16)


def compare(peer: Peer) -> bool:
    engine, pixels, output = engine_for(peer.name), random_pixels(peer.batch), torch.empty(peer.batch, 1000)
    engine.run(pixels, output)
    engine.replay(pixels)
    peer.ask()

    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append((milliseconds(lambda: engine.run(pixels, output)), milliseconds(lambda: engine.replay(pixels))))
        theirs.append(peer.ask())

    ratios = []
    for column, what in enumerate(("host to host", "GPU alone")):
        our, their = (statistics.median(row[column] for row in rows) for rows in (ours, theirs))
        ratios.append(their / our)
        print(
            f"{peer.name}, batch {peer.batch}, {what}: Foveal {our:.3f} ms, "
            f"PyTorch ({peer.title}) {their:.3f} ms: {ratios[-1]:.2f}x"
        )
    return min(ratios) >= 1


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped before every peer had been timed"))
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    peers = [Peer(name, n, setting) for name in ("vit_b16", "se_resnet50") for n in (1, 256) for setting in SETTINGS]
    waiting: dict[object, Peer] = {peer.pipe: peer for peer in peers}
    results = []
    deadline = time.monotonic() + MOST_SECONDS
    try:
        while waiting and (ready := wait([other.pipe for other in waiting.values()], deadline - time.monotonic())):
            peer = waiting.pop(ready[0])
            send(signal.SIGSTOP, waiting.values())
            try:
                peer.pipe.recv()
                results.append(compare(peer))
            except EOFError:
                print(f"{peer.name}, batch {peer.batch}: PyTorch ({peer.title}) failed")
                results.append(False)
            send(signal.SIGKILL, [peer])
            send(signal.SIGCONT, waiting.values())
    finally:
        send(signal.SIGKILL, peers)
    for peer in waiting.values():
        print(f"{peer.name}, batch {peer.batch}: PyTorch ({peer.title}) was still compiling after {MOST_SECONDS} s")
    sys.exit(bool(waiting) or not all(results))


if __name__ == "__main__":
    main()
