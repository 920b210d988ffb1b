"""The top level, ``demo`` and ``info``."""

import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import latticemrf as lm
from latticemrf.backends import selection

COMMANDS = (
    "denoise",
    "binarize",
    "segment",
    "classify",
    "refine",
    "montage",
    "demo",
    "info",
    "bench",
)


def test_the_module_runs_and_exits_with_the_status():
    command = [sys.executable, "-m", "latticemrf"]
    version = subprocess.check_output([*command, "--version"], text=True)
    assert version == f"latticemrf {lm.__version__}\n"
    failed = subprocess.run([*command, "dance"], capture_output=True, text=True, check=False)
    assert (failed.returncode, failed.stdout, failed.stderr.count("\n")) == (2, "", 1)


@pytest.mark.parametrize("arguments", [(), ("--help",), ("-h",)])
def test_help_lists_the_commands(run, arguments):
    result = run(*arguments)
    assert result.status == 0
    assert all(name in result.out for name in COMMANDS)


@pytest.mark.parametrize("arguments", [(), ("-o", "mine.png")])
def test_the_demo_writes_noise_beside_a_clean_picture(run, tmp_path, arguments):
    result = run("demo", *arguments)
    (path,) = tmp_path.iterdir()
    assert (result.status, result.err) == (0, "")
    assert path.name == (arguments[1] if arguments else "latticemrf-demo.png")
    assert str(path) in result.out
    before, after, median = map(float, re.findall(r"([\d.]+)%", result.out))
    assert before > median > after
    panels = np.array_split(np.asarray(Image.open(path)) < 127, 3, axis=1)
    n_blots = [ndimage.label(panel)[1] for panel in panels]
    assert n_blots[0] > 5 * n_blots[2] > 0


def test_info_gives_the_reason_for_a_broken_backend(run, monkeypatch):
    monkeypatch.setattr(selection, "failure", {"cuda": "install cupy[ctk]"}.get)
    monkeypatch.setattr(selection, "NAMES", ("cuda", "numpy"))
    lines = run("info").out.splitlines()
    assert lines[1:] == [
        "cuda   not available: install cupy[ctk]",
        f"numpy  works: NumPy {np.__version__}",
    ]


def test_info_describes_a_working_backend(run, backend):
    assert f"{backend:<6} works: " in run("info").out
