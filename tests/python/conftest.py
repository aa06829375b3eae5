import sys

import pytest
from sandbox import sandbox  # noqa: F401
from support import PACKAGES

sys.path.insert(0, str(PACKAGES))


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    """For the interpreters that tests start."""
    monkeypatch.setenv("PYTHONPATH", str(PACKAGES))
