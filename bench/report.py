"""The results as Markdown tables, and as JSON."""

import json
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import asdict

from bench.race import FOVEAL, UNGATED, Result
from bench.workloads import LAYERS, MODELS, TRAINING

Row = dict[str, str]


def table(title: str, rows: Sequence[Row]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(column, "") for column in columns] for row in rows)]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines) if rows else ""


def by_row(results: Iterable[Result]) -> list[dict[str, Result]]:
    rows: dict[tuple[str, int, str], dict[str, Result]] = {}
    for result in results:
        rows.setdefault((result.workload, result.bits, result.measure), {})[result.runtime] = result
    return list(rows.values())


def ratio(row: Mapping[str, Result]) -> float | None:
    """How many times as fast as the fastest peer Foveal is."""
    peers = [result.ms for runtime, result in row.items() if runtime not in (FOVEAL, UNGATED)]
    return min(peers) / row[FOVEAL].ms if peers else None


def heading(result: Result) -> Row:
    return {"Workload": result.workload, "Bits": str(result.bits)}


def speed_row(row: Mapping[str, Result], broken: set[tuple[str, int]]) -> Row:
    ours = row[FOVEAL]
    cells = {runtime: f"{result.ms:.4g} ({result.setting})" for runtime, result in row.items() if runtime != UNGATED}
    if (lead := ratio(row)) is not None:
        cells["Ratio"] = f"{lead:.2f}x, contract broken" if (ours.workload, ours.bits) in broken else f"**{lead:.2f}x**"
    return heading(ours) | cells


def gates_row(row: Mapping[str, Result]) -> Row:
    gated, plain = row[FOVEAL], row[UNGATED]
    times = {"With": f"{gated.ms:.4g}", "Without": f"{plain.ms:.4g}", "Cost": f"{gated.ms / plain.ms - 1:+.1%}"}
    return heading(gated) | {"Measure": gated.measure} | times


def accuracy_rows(results: Iterable[Result]) -> list[Row]:
    return [
        heading(result)
        | {
            "Runtime": f"{result.runtime} ({result.setting})",
            "Inputs": str(found.inputs),
            "Largest difference": f"{found.max_difference:.1e}",
            "Same top-1": "" if found.same_top1 is None else f"{found.same_top1:.2%}",
            "Mean cosine": "" if found.mean_cosine is None else f"{found.mean_cosine:.6f}",
            "Contract": {True: "met", False: "**broken**", None: ""}[result.meets_contract],
        }
        for result in results
        if (found := result.agreement)
    ]


def broken_contracts(results: Iterable[Result]) -> set[tuple[str, int]]:
    return {(r.workload, r.bits) for r in results if r.runtime == FOVEAL and r.meets_contract is False}


def markdown(setup: Mapping[str, str], results: Sequence[Result]) -> str:
    rows, broken = by_row(results), broken_contracts(results)

    def speeds(measure: str, workloads: Container[str]) -> list[Row]:
        chosen = (row for row in rows if row[FOVEAL].measure == measure and row[FOVEAL].workload in workloads)
        return [speed_row(row, broken) for row in chosen]

    # A peer's accuracy is news only if it computes in fewer bits, or runs some other network.
    notable = (r for r in results if r.runtime == FOVEAL or r.meets_contract is False or "16" in r.setting)
    sections = [
        "".join(f"- {name}: {value}\n" for name, value in setup.items()),
        "Ratio is the fastest peer's time over Foveal's. A peer may compute in more bits than its row's.\n",
        table("Latency at batch 1, in ms", speeds("latency", MODELS)),
        table("Best throughput, in ms per image", speeds("throughput", MODELS)),
        table("Foveal with and without gates, in ms per image", [gates_row(row) for row in rows if UNGATED in row]),
        table("Single layers, in ms per call", speeds("latency", LAYERS)),
        table("Training, in ms per step", speeds("latency", TRAINING)),
        table("Accuracy against PyTorch in fp32", accuracy_rows(notable)),
    ]
    return "\n".join(filter(None, sections))


def as_json(setup: Mapping[str, str], results: Sequence[Result]) -> str:
    rows = [{"ratio": ratio(row), "results": [asdict(result) for result in row.values()]} for row in by_row(results)]
    return json.dumps({"setup": setup, "rows": rows}, indent=1) + "\n"
