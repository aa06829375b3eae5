"""One photo, from the start of a process to its end, with the model on disk."""

import json
import os
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.accuracy import PHOTOS
from bench.paths import ROOT
from bench.workloads import Workload

PHOTO = PHOTOS / "cat.jpg"


@dataclass(frozen=True)
class Process:
    #: What tells it from the other ways to start the same setting.
    words: list[str]
    command: list[str]

    def run(self) -> tuple[float, float]:
        """The seconds, and the peak memory in MiB."""
        stopwatch = [sys.executable, "-S", "-P", str(ROOT / "bench/stopwatch.py")]
        environment = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": str(ROOT)}
        output = subprocess.run(stopwatch + self.command, env=environment, stdout=subprocess.PIPE, check=True).stdout
        seconds, memory = map(float, output.split())
        return seconds, memory


def peer_process(workload: Workload, runtime: str, file: Path, options: object, *words: str) -> Process:
    assert workload.pipeline
    arguments = [runtime, str(file), json.dumps(options), json.dumps(asdict(workload.pipeline)), str(PHOTO)]
    return Process(list(words), [sys.executable, "-P", "-m", "bench.one_photo", *arguments])
