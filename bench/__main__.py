"""Times Foveal against its peers at their best settings, and prints Markdown tables."""

import argparse
import gc
import logging
import os
import platform
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import transformers

from bench import report
from bench.accuracy import PHOTOS, inputs_of, pictures_in, reference
from bench.contender import Setting
from bench.paths import BUILD
from bench.race import FAST_DECODE, FOVEAL, MEASURES, UNGATED, Race, Result, Rules, say
from bench.runtimes import foveal, onnxruntime, openvino, pytorch
from bench.workloads import GATES, LAYERS, MODELS, SPEEDS, TRAINING, WIDE, Workload, make

GROUPS = {"models": MODELS, "wide": WIDE, "gates": GATES, "layers": LAYERS, "training": TRAINING}
WORKLOADS = {name: maker for group in GROUPS.values() for name, maker in group.items()}
#: Each library reads its limit once, as it loads.
AVX2_ONLY = {
    "FOVEAL_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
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
    add("--measure", action="append", choices=MEASURES, help="may be repeated (default: each workload's own)")
    add("--avx2", action="store_true", help="limit every contender to AVX2")
    add("--prepare", action="store_true", help="only convert and quantise the peers' models, into the cache")
    add("--no-compile", action="store_true", help="skip torch.compile, which is slow to start")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for every contender (default: all)")
    add("--rounds", type=positive, default=3, help="turns for each contender (default: %(default)s)")
    add("--seconds", type=float, default=0.2, help="the least length of a turn (default: %(default)s)")
    add("--data", type=Path, default=PHOTOS, help="a folder of photos for accuracy (default: the examples)")
    add("--limit", type=positive, help="use only so many of the photos")
    add("--calibration", type=Path, help="a folder of photos for the peers' 8-bit models (default: --data)")
    add("--json", type=Path, default=BUILD / "bench.json", help="where all figures go (default: build/bench.json)")
    arguments = parser.parse_args()
    try:
        arguments.files = pictures_in(arguments.data, arguments.limit)
        arguments.calibration = pictures_in(arguments.calibration or arguments.data)
    except FileNotFoundError as error:
        parser.error(str(error))
    if not arguments.json.parent.is_dir():
        parser.error(f"{arguments.json.parent} is not a folder")
    arguments.peer = set(arguments.peer or PEERS)
    if arguments.avx2 and "avx512" in Path("/proc/cpuinfo").read_text():
        say("ONNX Runtime cannot be limited to AVX2, and is left out")
        arguments.peer.discard("onnxruntime")
    return arguments


def describe_setup(arguments: argparse.Namespace) -> dict[str, str]:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "Processor": f"{processor[1] if processor else platform.machine()}, {foveal.engine(32)[1]}",
        "Threads": str(arguments.threads),
        "Peers": ", ".join(
            f"{title} {version(package)}" for package, title in PEERS.items() if package in arguments.peer
        ),
        "Medians of": f"{arguments.rounds} rounds",
    }


def runtimes_for(workload: Workload, rules: Rules, arguments: argparse.Namespace) -> dict[str, list[Setting]]:
    def ours(driver: dict[str, str]) -> list[Setting]:
        return list(foveal.settings(replace(workload, driver=driver), rules.threads, rules.precisions))

    peers = {"torch": pytorch.settings(workload, rules.threads, compile=not arguments.no_compile)}
    runtimes = {FOVEAL: ours(workload.driver)}
    if workload.is_model:
        peers["openvino"] = openvino.settings(workload, rules.threads)
        peers["onnxruntime"] = onnxruntime.settings(workload, rules.threads)
        runtimes[FAST_DECODE] = ours(workload.driver | {"decode": "fast"})
    if workload.ungated:
        runtimes[UNGATED] = ours(workload.ungated)
    return runtimes | {
        title: [setting for setting in peers[name] if setting.bits >= min(rules.precisions)]
        for name, title in PEERS.items()
        if name in peers and name in arguments.peer
    }


def measure(name: str, arguments: argparse.Namespace) -> Iterator[list[Result]]:
    """The results of each of the workload's measures."""
    workload = make(WORKLOADS[name], arguments.calibration)
    possible = foveal.PRECISIONS if workload.is_model else (32, 16)
    wanted = arguments.precision or (possible if workload.is_model or workload.trains else [32])
    threads = workload.threads or arguments.threads
    rules = Rules([bits for bits in possible if bits in wanted], threads, arguments.rounds, arguments.seconds)
    if not rules.precisions:
        return
    runtimes, inputs = runtimes_for(workload, rules, arguments), inputs_of(workload, arguments.files)
    if arguments.prepare:
        for runtime, setting in ((runtime, setting) for runtime, own in runtimes.items() for setting in own):
            say(f"{name}: preparing {runtime}, {setting.description}")
            setting.prepare()
            if "start" in (arguments.measure or workload.measures):
                setting.processes()
        reference(workload, inputs)
        return
    race = Race(name, workload, runtimes, inputs, rules)
    # Files need a classifier that Foveal can open by name.
    takes_files = workload.classes > 0 and list(workload.driver) == ["model"] and workload.batch is None
    for each in dict.fromkeys(arguments.measure or workload.measures):
        if each in workload.measures or takes_files or (workload.is_model and each in SPEEDS):
            yield list(race.run(each))


def main() -> int:
    arguments = parse_arguments()
    if arguments.avx2 and not AVX2_ONLY.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | AVX2_ONLY)
    # The converters warn about every branch that they trace.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()

    setup, results = describe_setup(arguments), []
    names = dict.fromkeys(name for word in arguments.workloads or GROUPS for name in GROUPS.get(word, [word]))
    for name in names:
        for latest in measure(name, arguments):
            results += latest
            # An interrupted run keeps what it has.
            arguments.json.write_text(report.as_json(setup, results))
            arguments.json.with_suffix(".md").write_text(report.markdown(setup, results))
            say(report.progress(latest))
        gc.collect()
    if results:
        print(report.markdown(setup, results), end="")
    return 1 if report.broken_contracts(results) else 0


if __name__ == "__main__":
    sys.exit(main())
