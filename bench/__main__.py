"""Times Foveal against its peers at their best settings, and prints Markdown tables."""

import argparse
import logging
import os
import platform
import re
import sys
import warnings
from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import transformers

from bench import report
from bench.accuracy import PHOTOS, inputs_of, pictures_in
from bench.contender import Setting
from bench.paths import BUILD
from bench.race import FOVEAL, UNGATED, Judge, Result, Rules, race
from bench.runtimes import foveal, onnxruntime, openvino, pytorch
from bench.workloads import LAYERS, MODELS, TRAINING, Workload, make

WORKLOADS = MODELS | LAYERS | TRAINING
GROUPS = {"models": list(MODELS), "layers": list(LAYERS), "training": list(TRAINING)}
#: Each peer's package, and its title.
PEERS = {"openvino": "OpenVINO", "onnxruntime": "ONNX Runtime", "torch": "PyTorch"}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", description=__doc__)
    add, names = parser.add_argument, [*GROUPS, *WORKLOADS]
    add("workloads", nargs="*", choices=names, metavar="WORKLOAD", help=f"any of {', '.join(names)} (default: all)")
    add("--precision", type=int, action="append", choices=foveal.PRECISIONS, help="may be repeated (default: all)")
    add("--peer", action="append", choices=[*PEERS, "none"], help="may be repeated (default: all)")
    add("--latency", action="store_true", help="skip throughput")
    add("--no-compile", action="store_true", help="skip torch.compile, which is slow to start")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for every contender (default: all)")
    add("--rounds", type=positive, default=5, help="turns for each contender (default: %(default)s)")
    add("--seconds", type=float, default=0.3, help="the least length of a turn (default: %(default)s)")
    add("--data", type=Path, default=PHOTOS, help="a folder of photos for accuracy (default: the examples)")
    add("--limit", type=positive, help="use only so many of the photos")
    add("--json", type=Path, default=BUILD / "bench.json", help="where all figures go (default: build/bench.json)")
    arguments = parser.parse_args()
    try:
        arguments.files = pictures_in(arguments.data, arguments.limit)
    except FileNotFoundError as error:
        parser.error(str(error))
    if not arguments.json.parent.is_dir():
        parser.error(f"{arguments.json.parent} is not a folder")
    return arguments


def describe_setup(arguments: argparse.Namespace) -> dict[str, str]:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "Processor": f"{processor[1] if processor else platform.machine()}, {foveal.engine(32)[1]}",
        "Threads": str(arguments.threads),
        "Peers": ", ".join(f"{title} {version(package)}" for package, title in PEERS.items()),
        "Medians of": f"{arguments.rounds} rounds",
    }


def runtimes_for(workload: Workload, arguments: argparse.Namespace) -> dict[str, Iterable[Setting]]:
    threads = arguments.threads
    peers = {"torch": pytorch.settings(workload, threads, compile=not arguments.no_compile)}
    if workload.is_model:
        peers |= {
            "openvino": openvino.settings(workload, threads),
            "onnxruntime": onnxruntime.settings(workload, threads),
        }
    runtimes: dict[str, Iterable[Setting]] = {FOVEAL: foveal.settings(workload, threads)}
    if workload.ungated:
        runtimes[UNGATED] = foveal.settings(replace(workload, driver=workload.ungated), threads)
    wanted = arguments.peer or PEERS
    return runtimes | {title: peers[name] for name, title in PEERS.items() if name in peers and name in wanted}


def measure(name: str, arguments: argparse.Namespace) -> list[Result]:
    workload = make(WORKLOADS[name])
    rules = Rules(
        precisions=arguments.precision or list(foveal.PRECISIONS if workload.is_model or workload.trains else [32]),
        throughput=workload.is_model and not arguments.latency,
        rounds=arguments.rounds,
        seconds=arguments.seconds,
    )
    judge = Judge(workload, inputs_of(workload, arguments.files))
    return race(name, runtimes_for(workload, arguments), judge, rules)


def main() -> int:
    arguments = parse_arguments()
    # The converters warn about every branch that they trace.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()

    setup, results = describe_setup(arguments), []
    names = dict.fromkeys(name for word in arguments.workloads or GROUPS for name in GROUPS.get(word, [word]))
    for name in names:
        results += measure(name, arguments)
        # After each workload, so that an interrupted run keeps what it has.
        arguments.json.write_text(report.as_json(setup, results))
    print(report.markdown(setup, results), end="")
    return 1 if report.broken_contracts(results) else 0


if __name__ == "__main__":
    sys.exit(main())
