"""Foveal, through driver.cpp."""

import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench.accuracy import Outputs
from bench.contender import Layout, Setting
from bench.paths import BUILD
from bench.workloads import Floats, Workload

PRECISIONS = (32, 16)


def drive(arguments: dict[str, object], inputs: bytes = b"") -> bytes:
    command = [str(BUILD / "bench/bench_driver"), *(f"{key}={value}" for key, value in arguments.items())]
    return subprocess.run(command, input=inputs, stdout=subprocess.PIPE, check=True).stdout


def engine(bits: int) -> list[str]:
    """The format of the operands, and the instruction set."""
    return drive({"print": "engine", "precision": bits, "threads": 1}).decode().split()


@dataclass
class Foveal:
    workload: Workload
    bits: int
    threads: int = 0
    layout: Layout = Layout()  # noqa: RUF009, since it is frozen

    def call(self, inputs: Floats, batch: int, **request: object) -> bytes:
        shape = ",".join(map(str, (batch * self.workload.shape[0], *self.workload.shape[1:])))
        options = {"shape": shape, "precision": self.bits, "threads": self.threads}
        return drive({**self.workload.driver, **options, **request}, inputs.tobytes())

    def seconds_per_image(self, seconds: float) -> float:
        batch = self.layout.batch
        return float(self.call(self.workload.random_input(batch), batch, print="time", seconds=seconds)) / batch

    def outputs(self, inputs: Floats) -> Outputs:
        def rows(kind: str) -> Floats:
            return np.frombuffer(self.call(inputs, 1, print=kind), np.float32).reshape(len(inputs), -1)

        values = rows("output")
        if not self.workload.classes:
            return Outputs(values, values)
        # Embeddings take a second pass, and the contract at 32 bits does not read them.
        return Outputs(values, None if self.bits == 32 else rows("embedding"))


def settings(workload: Workload, threads: int) -> Iterator[Setting]:
    for bits in PRECISIONS:
        yield Setting(bits, engine(bits)[0], partial(Foveal, workload, bits, threads), [Layout(batch=2 * threads)])
