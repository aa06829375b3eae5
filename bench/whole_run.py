"""Times `foveal train` from start to finish, against bench/classifier.py with the same recipe.

A shared machine's speed drifts more in half an hour than the two differ. So both are under way at once, and take turns
of a few seconds, in which the other is stopped. Each is charged for its own turns alone.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.paths import BUILD

TURN_SECONDS = 5


class Run:
    def __init__(self, *command: str | Path) -> None:
        self.command = command
        self.process: subprocess.Popen[bytes] | None = None
        self.seconds = 0.0

    @property
    def ended(self) -> bool:
        return self.process is not None and self.process.returncode is not None

    def take_turn(self) -> None:
        start = time.perf_counter()
        self.process = self.process or subprocess.Popen(self.command, process_group=0)
        self.send(signal.SIGCONT)
        try:
            if self.process.wait(TURN_SECONDS):
                sys.exit(f"{self.command[0]} failed")
        except subprocess.TimeoutExpired:
            self.send(signal.SIGSTOP)
        self.seconds += time.perf_counter() - start

    def send(self, number: signal.Signals) -> None:
        if self.process and not self.ended:
            os.killpg(self.process.pid, number)


def main(data: Path, options: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as cleanup:
        output = Path(scratch, "model")
        recipe = output / "options.json"
        ours = Run(BUILD / "foveal", "train", data, "-o", output, *options)
        theirs = Run(sys.executable, "-m", "bench.classifier", data, recipe)
        for run in (ours, theirs):
            cleanup.callback(run.send, signal.SIGKILL)
        while not recipe.exists() and not ours.ended:
            ours.take_turn()
        while waiting := [run for run in (theirs, ours) if not run.ended]:
            for run in waiting:
                run.take_turn()
    print(f"Foveal {ours.seconds:.0f} s, PyTorch {theirs.seconds:.0f} s: {theirs.seconds / ours.seconds:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="has the folders train and test")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="for `foveal train`")
    arguments = parser.parse_args()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    main(arguments.data, arguments.options)
