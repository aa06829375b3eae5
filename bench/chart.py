"""Draws the headline ratios of one or more runs of the benchmark as an SVG, on standard output."""

import argparse
import json
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path

#: Each group of bars: its workload, its measure and its title.
GROUPS = [
    ("vit-b", "latency", "ViT-B/16"),
    ("vit-s", "latency", "ViT-S/16"),
    ("dinov2-s", "latency", "DINOv2-S"),
    ("resnet-50", "latency", "ResNet-50"),
    ("se-resnet-50", "latency", "SE-ResNet-50"),
    ("vit-b", "folder-500", "Small JPEGs"),
    ("vit-b", "folder-12mp", "12 MP JPEGs"),
    ("vit-b", "start", "One photo"),
]
#: Middle tones, which stand out from both white and black.
COLOURS = {32: "#8b949e", 16: "#2f81f7", 8: "#d9730d"}
INK = "#768390"
LEFT, TOP, BOTTOM, BAR, GROUP = 12, 64, 264, 28, 104

Ratios = Mapping[tuple[str, str, int], float]


def text(x: float, y: float, words: str, anchor: str = "middle", size: int = 13) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width}" height="{height:.1f}" rx="2" fill="{colour}"/>'


def shapes(ratios: Ratios, groups: list[tuple[str, str, str]], caption: str) -> Iterator[str]:
    tallest = max(1, *(ratio for cell, ratio in ratios.items() if cell[:2] in [group[:2] for group in groups]))
    unit, right = (BOTTOM - TOP) / tallest, LEFT + GROUP * len(groups)
    yield text(LEFT, 18, "Times as fast as the fastest peer at the same precision", "start", 15)
    for number, (bits, colour) in enumerate(COLOURS.items()):
        yield box(LEFT + 76 * number, 29, 12, 12, colour) + text(LEFT + 76 * number + 17, 40, f"{bits} bits", "start")
    yield f'<path d="M{LEFT} {BOTTOM - unit:.1f}H{right}" stroke="{INK}" stroke-dasharray="4 3"/>'
    yield text(right + 4, BOTTOM - unit + 4, "peer", "start")
    for number, (workload, measure, title) in enumerate(groups):
        bars = [(bits, ratios[cell]) for bits in COLOURS if (cell := (workload, measure, bits)) in ratios]
        middle = LEFT + GROUP * (number + 0.5)
        for place, (bits, ratio) in enumerate(bars):
            x, y = middle + BAR * (place - len(bars) / 2), BOTTOM - ratio * unit
            yield box(x + 1, y, BAR - 2, ratio * unit, COLOURS[bits]) + text(x + BAR / 2, y - 4, f"{ratio:.1f}")
        yield text(middle, BOTTOM + 18, title)
    yield text(LEFT, BOTTOM + 42, caption, "start", 12)


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m bench.chart", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="what bench/run wrote; a later file's cells win")
    runs = [json.loads(file.read_text()) for file in parser.parse_args().files]
    rows = {(row["workload"], row["measure"], row["bits"]): row for run in runs for row in run["rows"]}
    # A speed counts only while its contract holds.
    ratios = {cell: row["ratio"] for cell, row in rows.items() if row["ratio"] and not row["contract_broken"]}
    groups = [group for group in GROUPS if any(cell[:2] == group[:2] for cell in ratios)]
    if not groups:
        parser.error("these runs have none of the headline ratios")
    setup = runs[-1]["setup"]
    caption = f"Models at batch 1; files and start with ViT-B/16. {setup['Processor']}, {setup['Threads']} threads."
    width, height = max(LEFT + GROUP * len(groups) + 40, 640), BOTTOM + 52
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'font-family="sans-serif" fill="{INK}">',
        *shapes(ratios, groups, caption),
        "</svg>",
        sep="\n",
    )


if __name__ == "__main__":
    main()
