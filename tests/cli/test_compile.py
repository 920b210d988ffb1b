"""`latticemrf compile` leaves nothing to compile for ordinary calls."""

import os
import subprocess
import sys

import pytest

from latticemrf.cli.app import main

UNCOMPILED = """
import importlib, pathlib, warnings
import numpy as np
from skimage import data
import latticemrf as lm
from latticemrf.backends.cpu.linking import HelperLibrary
from latticemrf.cli.compiling.calls import GROUPS

warnings.simplefilter("ignore")
root, steps, helpers = pathlib.Path(lm.__file__).parent, {}, {}
for path in [*root.rglob("cpu.py"), *root.rglob("cpu/[!_]*.py")]:
    module = ".".join(path.relative_to(root.parent).with_suffix("").parts)
    for name, value in vars(importlib.import_module(module)).items():
        if hasattr(value, "targetoptions") and value.__module__ == module:
            kind = helpers if value.targetoptions.get("no_cpython_wrapper") else steps
            kind[module, name] = value

for calls in GROUPS.values():
    calls()
before = {name: len(step.signatures) for name, step in steps.items()}
print([name for name, count in before.items() if not count])

rng, photo = np.random.default_rng(1), data.chelsea()
lm.matte(photo, lm.extract_foreground(photo, box=(10, 50, 290, 400)))
lm.segment(photo, np.pad([[1, 0, 2, 0, 3]], ((149, 150), (223, 223))))
lm.denoise(data.horse() ^ (rng.random((328, 400)) < 0.1))
lm.binarize(data.page())
lm.refine(rng.dirichlet(np.ones(4), photo.shape[:2]), photo)
weights = lm.contrast_weights(photo[:40, :50])
for dtype in ("f4", "f8", "i4"):
    for n_labels, form in ((2, lm.Potts(3)), (9, lm.Potts(3)), (20, lm.TruncatedQuadratic(1, 9))):
        unary = rng.integers(9, size=(40, 50, n_labels)).astype(dtype)
        for mrf in (lm.GridMRF(unary, form), lm.GridMRF(unary, form, weights=weights)):
            lm.max_product(mrf, levels=2, max_iter=2)
            lm.sample(mrf, n_sweeps=1)
            for solver in (lm.minimize, lm.graph_cut, lm.sum_product, lm.mean_field):
                solver(mrf, max_iter=2)
print([name for name, step in steps.items() if len(step.signatures) > before[name]])
slow = {name for name, helper in helpers.items() for each in helper.overloads.values()
        if not isinstance(each.library, HelperLibrary)}
print(sorted(slow))
"""


@pytest.mark.slow
def test_its_calls_reach_every_step_with_the_types_that_other_calls_use():
    pytest.importorskip("torch")
    environment = os.environ | {"LATTICEMRF_BACKEND": "numba"}
    command = [sys.executable, "-c", UNCOMPILED]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    never_reached, compiled_later, left_to_numbas_own_compiler = done.stdout.splitlines()
    assert never_reached == compiled_later == left_to_numbas_own_compiler == "[]"


@pytest.mark.slow
def test_it_fills_the_folder_that_it_names(tmp_path):
    command = [sys.executable, "-m", "latticemrf", "compile", "chains"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    (folder,) = tmp_path.iterdir()
    assert str(folder) in done.stdout
    assert list(folder.glob("latticemrf.chain.cpu.forward-*.nbc"))


def test_an_unknown_group_is_refused(capsys):
    assert main(["compile", "everything"]) == 2
    assert "'everything' is not one of" in capsys.readouterr().err
