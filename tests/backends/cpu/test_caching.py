"""Numba's compiled code after an upgrade, a race, a damaged file or a fork."""

import errno
import importlib
import inspect
import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import caching as numba_caching
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock

import latticemrf
from latticemrf.backends.cpu import cache_folder, caching
from latticemrf.backends.cpu.compiling import entry_point

SINGLE, DOUBLE = np.float32([3, 5]), np.float64([3, 5])


def first(values):
    return values[0]


def in_a_new_process(values=SINGLE):
    """Call a function with nothing in memory, and tell whether it came from the disk."""
    compiled = entry_point(first)
    assert compiled(values) == 3
    return bool(compiled.stats.cache_hits)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


STEP = """
from latticemrf.grid.gibbs.cpu.updates import _improve_spins
import latticemrf as lm
lm.icm(lm.GridMRF.ising((4, 4)), backend="numba")
print(lm.__file__, bool(_improve_spins.stats.cache_hits))
"""


@pytest.fixture
def copy(folder):
    """A copy of the library, whose files may be edited."""
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(latticemrf.__file__).parent, folder / "latticemrf", ignore=ignored)


def run_python(code, folder):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.slow
def test_code_is_kept_until_a_helper_in_another_folder_changes(folder, copy):
    def is_cached():
        where, was_hit = run_python(STEP, folder).stdout.split()
        assert Path(where).parent == copy
        return was_hit == "True"

    assert [is_cached(), is_cached()] == [False, True]
    with (copy / "grid/packed/cpu/sites.py").open("a") as file:
        file.write("# edited")
    before = set((folder / "cache").rglob("*.nb[ic]"))
    assert not is_cached()
    after = set((folder / "cache").rglob("*.nb[ic]"))
    assert len(after) == len(before)  # the stale files are gone
    assert {path.name.split("-")[0] for path in before - after} >= {
        "latticemrf.grid.gibbs.cpu.updates"
    }
    assert any("probe" in path.name for path in before & after)


@pytest.mark.slow
def test_code_from_a_module_that_changed_after_its_import_is_not_shared(folder, copy):
    (copy / "constant.py").write_text("VALUE = 1")
    (copy / "step.py").write_text(
        "from latticemrf.backends.cpu.compiling import entry_point\n"
        "from latticemrf.constant import VALUE\n"
        "@entry_point\ndef value(): return VALUE"
    )
    upgrade = "import latticemrf.constant as c; open(c.__file__, 'w').write('VALUE = 22'); "
    call = "from latticemrf.step import value; print(value())"
    assert [run_python(code, folder).stdout for code in (upgrade + call, call)] == ["1\n", "22\n"]


def test_the_digest_covers_every_module_that_a_step_takes_a_name_from(monkeypatch):
    read, seen = caching._read, set()
    monkeypatch.setattr(caching, "_read", lambda name: seen.add(name) or read(name))
    package = Path(latticemrf.__file__).parent
    for path in [*package.rglob("cpu.py"), *package.rglob("cpu/[!_]*.py")]:
        name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
        seen.clear()
        caching._source_digest.__wrapped__(name)
        for value in vars(importlib.import_module(name)).values():
            home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            assert home in seen or not str(home).startswith("latticemrf."), (name, home)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "loses_the_cache"),
    [
        ("del numba.core.caching.IndexDataCacheFile", True),
        ("C = numba.core.caching; del C.Cache.load_overload, C._Cache.load_overload", True),
        ("del numba.core.codegen.JITCodeLibrary", False),
        ("del numba.core.untyped_passes.IRProcessing", False),
        ("del numba.core.cpu.CPUTargetOptions, numba.core.imputils.iternext_impl", False),
    ],
)
def test_a_change_inside_numba_does_not_lose_the_backend(folder, change, loses_the_cache):
    code = f"""
import numba, numpy as np
numba.njit(lambda: 0)()  # loads Numba's own users of these names
{change}
import latticemrf as lm
from latticemrf.chain import Chain
scores = np.random.default_rng(0).normal(size=(5, 3))
found, expected = (Chain(scores, scores[:3]).marginals(backend=b) for b in ("numba", "numpy"))
print(lm.icm(lm.GridMRF.ising((4, 4))).backend, np.allclose(found, expected))
"""
    done = run_python(code, folder)
    assert done.stdout.split() == ["numba", "True"]
    assert done.stderr.count("cannot be kept on disk") == loses_the_cache


@pytest.mark.parametrize("other", ["types", "processor"])
def test_processes_that_save_at_once_share_no_file(other, folder, monkeypatch):
    in_a_new_process(SINGLE)
    next(folder.rglob("*.nbi")).unlink()  # the second has not seen the index of the first
    if other == "processor":
        monkeypatch.setattr(JITCPUCodegen, "magic_tuple", lambda self: ("another", "processor"))
    in_a_new_process(DOUBLE if other == "types" else SINGLE)
    assert len(list(folder.rglob("*.nbc"))) == 2


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_file_is_replaced(folder, pattern):
    in_a_new_process()
    next(folder.rglob(pattern)).write_bytes(b"")
    assert [in_a_new_process(), in_a_new_process()] == [False, True]


@pytest.mark.parametrize(
    ("module", "name", "code"),
    [(numba_caching.os, "mkdir", errno.EROFS), (numba_caching.os, "replace", errno.ENOSPC)],
)
def test_a_read_only_or_full_disk_only_loses_the_cache(module, name, code, folder, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(code, os.strerror(code))

    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "user"))
    monkeypatch.setattr(module, name, refuse)
    assert [in_a_new_process(), in_a_new_process()] == [False, False]


def test_a_bad_thread_count_does_not_stop_the_compiler(monkeypatch):
    monkeypatch.setenv("LATTICEMRF_NUM_THREADS", "many")
    assert not in_a_new_process()


def test_a_read_only_cache_is_read(folder, monkeypatch):
    in_a_new_process(SINGLE)
    (kept,), is_writable = folder.iterdir(), cache_folder.is_writable
    files = set(kept.iterdir())
    monkeypatch.setattr(
        cache_folder, "is_writable", lambda path: path != kept and is_writable(path)
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "user"))
    assert in_a_new_process(SINGLE)
    assert [in_a_new_process(DOUBLE), in_a_new_process(DOUBLE)] == [False, True]
    assert set(kept.iterdir()) == files


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_terminal_is_told_of_compiling_once(is_terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    caching._say_that_compiling_starts.cache_clear()
    in_a_new_process(SINGLE), in_a_new_process(DOUBLE)
    assert capsys.readouterr().err.count("compiling") == is_terminal
    caching._say_that_compiling_starts.cache_clear()
    assert in_a_new_process(SINGLE)
    assert capsys.readouterr().err == ""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_a_thread_compiles_can_compile():
    compiling, forked = threading.Event(), threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            compiling.set()
            forked.wait(0.5)

    threading.Thread(target=compile_slowly).start()
    compiling.wait()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        forked.set()
        assert pool.apply_async(in_a_new_process).get(timeout=60) is False
