"""What a runtime offers to the race, and how a peer is timed."""

import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from bench.accuracy import Outputs, batches
from bench.pillow import Floats
from bench.process import Process
from bench.workloads import Workload

#: A call that is longer than this gains nothing from an untimed one before it, once it has run at all.
LONG_CALL = 0.05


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

    def seconds_for_folder(self, folder: Path) -> float:
        """Once through its files, from their names to their classes. Only after seconds_per_image()."""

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
    #: The ways to run it as a process of its own.
    processes: Callable[[], list[Process]]
    #: Fills the cache with whatever `open` needs.
    prepare: Callable[[], object] = object


def usual_layouts(workload: Workload, threads: int) -> list[Layout]:
    """A peer may take a given batch whole, in a part for each stream, or image by image."""
    batch = workload.batch or 4
    layouts = [Layout(batch=batch)]
    if 1 < threads <= batch or (threads > 1 and not workload.batch):
        layouts.append(Layout(streams=threads))
        if (part := batch // threads if workload.batch else batch) > 1:
            layouts.append(Layout(part, threads))
    return layouts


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

    def __init__(
        self, workload: Workload, threads: int, layout: Layout, streams: Sequence[Callable[[Floats], Floats]]
    ) -> None:
        self.workload = workload
        self.threads = threads
        self.layout = layout
        self.streams = streams
        self.images = layout.batch * len(streams)
        self.calls = [partial(stream, workload.random_input(layout.batch)) for stream in streams]
        self.last_seconds = 0.0

    def seconds_per_image(self, seconds: float) -> float:
        # An untimed call compiles, wakes the threads and fills the caches.
        if self.last_seconds < LONG_CALL:
            self.median(0)
        self.last_seconds = self.median(seconds)
        return self.last_seconds / self.images

    def median(self, seconds: float) -> float:
        # A new thread would start its own OpenMP team.
        if len(self.calls) == 1:
            return median_seconds(self.calls[0], seconds)
        with ThreadPoolExecutor(len(self.calls)) as pool:
            return statistics.harmonic_mean(list(pool.map(partial(median_seconds, seconds=seconds), self.calls)))

    def seconds_for_folder(self, folder: Path) -> float:
        """Pillow works on a thread for each core, and lets go of Python's lock while it decodes and resizes."""
        assert self.workload.pipeline
        start, size = time.perf_counter(), self.layout.batch
        with ThreadPoolExecutor(self.threads) as workers, ThreadPoolExecutor(len(self.streams)) as callers:
            pixels = [workers.submit(self.workload.pipeline, file) for file in sorted(folder.iterdir())]
            groups = iter([pixels[first : first + size] for first in range(0, len(pixels), size)])

            def classify(stream: Callable[[Floats], Floats]) -> None:
                for group in groups:
                    stream(np.stack([one.result() for one in group]))[:, : self.workload.classes or None].argmax(1)

            others = callers.map(classify, self.streams[1:])
            classify(self.streams[0])
            list(others)
        return time.perf_counter() - start

    def outputs(self, inputs: Floats) -> Outputs:
        # Some runtimes write each result over the last.
        rows = [self.streams[0](batch).copy() for batch in batches(inputs, self.workload.shape[0])]
        return Outputs.split(self.workload, np.concatenate(rows))
