"""Times Foveal against PyTorch on ViT-B/16 and SE-ResNet-50, in inference and in training.

It fails if Foveal is ever the slower, or a peer is missing.
All peers compile at once. As each gets ready, the others are paused while it takes turns with Foveal.
"""

import argparse
import contextlib
import functools
import multiprocessing
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

import torch

from .engine import Engine
from .models import random_batch, random_model, random_pixels
from .peer import PLAIN, PLAIN_BF16, PLAIN_TRAINING, TRAINING_BATCH, TUNED, TUNED_TRAINING, Setting, milliseconds, serve

ROUNDS = 3
MOST_SECONDS = 540
#: Inductor's max-autotune takes longer on the ResNet than the whole check may.
SETTINGS = {
    "vit_b16": (PLAIN, TUNED, PLAIN_TRAINING, TUNED_TRAINING),
    "se_resnet50": (PLAIN, PLAIN_BF16, PLAIN_TRAINING),
}


class Peer:
    def __init__(self, name: str, batch: int, setting: Setting) -> None:
        context = multiprocessing.get_context("spawn")
        self.name, self.batch, self.setting = name, batch, setting
        self.pipe, theirs = context.Pipe()
        self.process: BaseProcess = context.Process(target=serve, args=(name, batch, setting, theirs))
        self.process.start()

    def ask(self) -> list[float]:
        self.pipe.send(True)
        answer: list[float] = self.pipe.recv()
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


def compare(peer: Peer, measures: dict[str, Callable[[], object]]) -> float:
    """Returns the lowest ratio."""
    for measure in measures.values():
        measure()
    peer.ask()

    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append([milliseconds(measure) for measure in measures.values()])
        theirs.append(peer.ask())

    ratios = []
    for column, what in enumerate(measures):
        our, their = (statistics.median(row[column] for row in rows) for rows in (ours, theirs))
        ratios.append(their / our)
        print(
            f"{peer.name}, batch {peer.batch}, {what}: Foveal {our:.3f} ms, "
            f"PyTorch ({peer.setting.title}) {their:.3f} ms: {ratios[-1]:.2f}x"
        )
    return min(ratios)


def race(peer: Peer) -> bool:
    if peer.setting.trains:
        with contextlib.closing(Engine(peer.name, random_model(peer.name), 16)) as trainer:
            return compare(peer, {"a training step": functools.partial(trainer.step, *random_batch(peer.batch))}) >= 1
    engine, pixels, output = engine_for(peer.name), random_pixels(peer.batch), torch.empty(peer.batch, 1000)
    measures = {"host to host": lambda: engine.run(pixels, output), "GPU alone": lambda: engine.replay(pixels)}
    return compare(peer, measures) >= 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["inference", "training"])
    parser.add_argument("--after-input", action="store_true", help="pass standard input on, and time only once it ends")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped before every peer had been timed"))
    peers = [
        Peer(name, batch, setting)
        for name, settings in SETTINGS.items()
        for setting in settings
        if arguments.only in {None, "training" if setting.trains else "inference"}
        for batch in ((TRAINING_BATCH,) if setting.trains else (1, 256))
    ]
    waiting: dict[object, Peer] = {peer.pipe: peer for peer in peers}
    results = []
    deadline = time.monotonic() + MOST_SECONDS
    try:
        if arguments.after_input:
            sys.stdout.writelines(sys.stdin)
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
        while waiting and (ready := wait([other.pipe for other in waiting.values()], deadline - time.monotonic())):
            peer = waiting.pop(ready[0])
            send(signal.SIGSTOP, waiting.values())
            try:
                peer.pipe.recv()
                results.append(race(peer))
            except EOFError:
                print(f"{peer.name}, batch {peer.batch}: PyTorch ({peer.setting.title}) failed")
                results.append(False)
            send(signal.SIGKILL, [peer])
            send(signal.SIGCONT, waiting.values())
    finally:
        send(signal.SIGKILL, peers)
    for peer in waiting.values():
        print(f"{peer.name}, batch {peer.batch}: PyTorch ({peer.setting.title}) was still compiling at the deadline")
    sys.exit(bool(waiting) or not results or not all(results))


if __name__ == "__main__":
    main()
