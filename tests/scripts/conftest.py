"""Import the scripts and the benchmarks, which are in no package."""

import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def script(monkeypatch):
    for folder in ("scripts", "samples/benchmarks"):
        monkeypatch.syspath_prepend(ROOT / folder)
    return importlib.import_module
