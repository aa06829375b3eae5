import sys
from pathlib import Path

import pytest

# The contracts are shared with the benchmark.
ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT))


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--data", type=Path, default=ROOT / "examples/photos", help="photos for the accuracy contracts")
    parser.addoption("--limit", type=int, help="use only so many of them")
