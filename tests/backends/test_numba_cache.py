"""Numba's compiled code after an upgrade, a race, a damaged file or a fork."""

import errno
import multiprocessing
import os
import threading

import numba
import numpy as np
import pytest
from numba.core import caching as numba_caching
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock

from latticemrf.backends.numba import caching
from latticemrf.backends.numba.compiling import entry_point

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


def test_code_is_kept_until_a_helper_changes(folder, monkeypatch):
    helper = folder / "numba" / "helper.py"
    helper.parent.mkdir()
    monkeypatch.setattr(caching, "_BACKENDS", folder)
    monkeypatch.setattr(caching, "_source_digest", caching._source_digest.__wrapped__)
    for text in ("old", "new"):
        helper.write_text(text)
        assert [in_a_new_process(), in_a_new_process()] == [False, True]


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
    [(numba_caching.os, "makedirs", errno.EROFS), (numba_caching.os, "replace", errno.ENOSPC)],
)
def test_a_read_only_or_full_disk_only_loses_the_cache(module, name, code, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(module, name, refuse)
    assert [in_a_new_process(), in_a_new_process()] == [False, False]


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
