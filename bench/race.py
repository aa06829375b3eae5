"""Finds each runtime's best setting for a workload in short trials, then times the winners in turn."""

import statistics
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter

from bench.accuracy import Agreement, compare, reference
from bench.contender import Contender, Layout, Setting, wait_until_idle
from bench.workloads import Floats, Workload

FOVEAL = "Foveal"
UNGATED = "Foveal without gates"
#: A peer at 32 bits only has to show that it runs the same network.
IMAGES_FOR_EXACT_PEERS = 10


@dataclass(frozen=True)
class Rules:
    precisions: list[int]
    throughput: bool
    rounds: int
    #: The length of each turn.
    seconds: float


@dataclass(eq=False)
class Entry:
    setting: Setting
    layout: Layout
    contender: Contender
    trial: float
    turns: list[float] = field(default_factory=list)

    @property
    def description(self) -> str:
        return ", ".join([self.setting.description, *self.layout.words()])


@dataclass(frozen=True)
class Result:
    workload: str
    #: "latency" or "throughput".
    measure: str
    bits: int
    runtime: str
    setting: str
    #: Per image for a model, and per call for a layer or a training step: the median, and each round's own.
    ms: float
    rounds_ms: list[float]
    agreement: Agreement | None
    #: None where no contract applies.
    meets_contract: bool | None


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def take_turn(contender: Contender, seconds: float) -> float:
    wait_until_idle()
    return contender.seconds_per_image(seconds)


def try_out(runtime: str, setting: Setting, layout: Layout, seconds: float) -> Entry:
    contender = setting.open(layout)
    entry = Entry(setting, layout, contender, take_turn(contender, seconds))
    say(f"  {runtime}, {entry.description}: {1000 * entry.trial:.4g} ms")
    return entry


def fastest(entries: Iterable[Entry]) -> Entry:
    return min(entries, key=attrgetter("trial"))


def qualify(runtime: str, settings: Iterable[Setting], rules: Rules) -> dict[tuple[str, int], list[Entry]]:
    """The finalists for each measure and precision. Only the best setting at batch 1 tries other layouts."""

    def competes(setting: Setting, bits: int) -> bool:
        return setting.bits == bits if runtime in (FOVEAL, UNGATED) else setting.bits >= bits

    wanted = (setting for setting in settings if any(competes(setting, bits) for bits in rules.precisions))
    single = [try_out(runtime, setting, Layout(), rules.seconds) for setting in wanted]
    winners = {fastest(entry for entry in single if competes(entry.setting, bits)) for bits in rules.precisions}
    finalists = {"latency": [entry for entry in single if entry in winners]}
    if rules.throughput:
        finalists["throughput"] = finalists["latency"] + [
            fastest(try_out(runtime, setting, layout, rules.seconds) for layout in setting.layouts)
            for setting in (entry.setting for entry in finalists["latency"])
        ]
    return {
        (measure, bits): [entry for entry in entries if competes(entry.setting, bits)]
        for measure, entries in finalists.items()
        for bits in rules.precisions
    }


class Judge:
    """Compares each entry with PyTorch once."""

    def __init__(self, workload: Workload, inputs: Floats) -> None:
        self.workload = workload
        self.inputs = inputs
        self.known: dict[Entry, Agreement] = {}

    def __call__(self, runtime: str, entry: Entry) -> tuple[Agreement | None, bool | None]:
        if self.workload.trains:
            return None, None
        bits = entry.setting.bits
        if entry not in self.known:
            inputs = self.inputs if runtime == FOVEAL or bits < 32 else self.inputs[:IMAGES_FOR_EXACT_PEERS]
            expected = reference(self.workload, inputs)
            self.known[entry] = compare(self.workload, entry.contender.outputs(inputs), expected)
        agreement = self.known[entry]
        return agreement, agreement.meets_contract(bits) if self.workload.pretrained or bits == 32 else None


def race(name: str, runtimes: Mapping[str, Iterable[Setting]], judge: Judge, rules: Rules) -> list[Result]:
    say(f"{name}: trials")
    finalists = {runtime: qualify(runtime, settings, rules) for runtime, settings in runtimes.items()}
    entries = list({entry: None for own in finalists.values() for group in own.values() for entry in group})

    say(f"{name}: {rules.rounds} rounds of {len(entries)} contenders")
    for _ in range(rules.rounds):
        for entry in entries:
            entry.turns.append(1000 * take_turn(entry.contender, rules.seconds))
        entries.reverse()

    say(f"{name}: accuracy")
    results = []
    for runtime, own in finalists.items():
        for (measure, bits), group in own.items():
            best = min(group, key=lambda entry: statistics.median(entry.turns))
            verdict = judge(runtime, best) if measure == "latency" and runtime != UNGATED else (None, None)
            ms = statistics.median(best.turns)
            results.append(Result(name, measure, bits, runtime, best.description, ms, best.turns, *verdict))
    return results
