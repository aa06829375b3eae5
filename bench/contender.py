"""What a runtime offers to the race, and how a peer is timed."""

import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from bench.accuracy import Outputs, batches
from bench.workloads import Floats, Workload


@dataclass(frozen=True)
class Layout:
    """How images reach the runtime: so many to a call, from so many callers that share out the threads."""

    batch: int = 1
    streams: int = 1

    def words(self) -> list[str]:
        return [f"batch {self.batch}"] * (self.batch > 1) + [f"{self.streams} streams"] * (self.streams > 1)


class Contender(Protocol):
    def seconds_per_image(self, seconds: float) -> float:
        """The median over about that many seconds, and over one call at least."""

    def outputs(self, inputs: Floats) -> Outputs:
        """Only for the default layout."""


@dataclass(frozen=True)
class Setting:
    """One way to run a workload. It competes at its own precision and at every lower one."""

    bits: int
    #: What it really computes in, and whatever else tells it from the runtime's other settings.
    description: str
    open: Callable[[Layout], Contender]
    #: Those to try for throughput, besides the default.
    layouts: Sequence[Layout]


def usual_layouts(threads: int) -> list[Layout]:
    return [Layout(batch=4)] + [Layout(streams=threads), Layout(batch=4, streams=threads)] * (threads > 1)


def median_seconds(call: Callable[[], object], seconds: float) -> float:
    """As in driver.cpp, which times Foveal."""
    times: list[float] = []
    begin = time.perf_counter()
    while not times or time.perf_counter() - begin < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def wait_until_idle() -> None:
    """The peers share this process, and their threads spin for a while after a call before they sleep."""
    for _ in range(500):
        used = time.process_time()
        time.sleep(0.02)
        if time.process_time() - used < 0.001:
            return
    raise RuntimeError("a peer's threads never go to sleep; unset OMP_WAIT_POLICY and KMP_BLOCKTIME")


class Peer:
    """A runtime inside this process: a function from input to output for each stream."""

    def __init__(self, workload: Workload, layout: Layout, streams: Sequence[Callable[[Floats], Floats]]) -> None:
        self.workload = workload
        self.images = layout.batch * len(streams)
        self.run = streams[0]
        self.calls = [partial(stream, workload.random_input(layout.batch)) for stream in streams]
        self.last_seconds = 0.0

    def seconds_per_image(self, seconds: float) -> float:
        # An untimed call compiles, wakes the threads and fills the caches. Long calls need only the first of these.
        if self.last_seconds < 0.5:
            self.median(0)
        self.last_seconds = self.median(seconds)
        return self.last_seconds / self.images

    def median(self, seconds: float) -> float:
        # A new thread would start its own OpenMP team.
        if len(self.calls) == 1:
            return median_seconds(self.calls[0], seconds)
        with ThreadPoolExecutor(len(self.calls)) as pool:
            return statistics.harmonic_mean(list(pool.map(partial(median_seconds, seconds=seconds), self.calls)))

    def outputs(self, inputs: Floats) -> Outputs:
        # Some runtimes write each result over the last.
        rows = [self.run(batch).copy() for batch in batches(inputs, self.workload.shape[0])]
        return Outputs.split(self.workload, np.concatenate(rows))
