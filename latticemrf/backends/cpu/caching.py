"""Numba's cache on disk, made safe against upgrades, races, and full or read-only disks."""

import functools
import hashlib
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

from latticemrf.backends import IMPORT_TIME, rehearsals
from latticemrf.backends.cpu.cache_folder import PACKAGE, Locator, cache_folders, is_writable
from latticemrf.backends.cpu.threads import thread_count

_IMPORT = re.compile(r"^ *from (latticemrf[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class _Storage(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (Locator,)


class SafeCache(FunctionCache):  # type: ignore[misc]
    """A cache that treats any failure as a miss. Numba calls it under its compiler's lock."""

    _impl_class = _Storage

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # Were one of these renamed, Numba would name the files itself, and load stale code.
        for name in ("_cache_file", "load_overload", "_load_overload", "save_overload"):
            if not (name in vars(self) or hasattr(FunctionCache, name)):
                raise AttributeError(f"Numba's cache has no {name}")
        # Taken on import, since the files can change while the process runs.
        self._name = f"{_prefix(function.__module__)}-{function.__name__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        folders = cache_folders()
        for folder in folders:
            if compiled := self._load(folder, signature, context):
                return compiled
        _say_that_compiling_starts()
        with suppress(ValueError):  # a bad LATTICEMRF_NUM_THREADS is no fault of Numba's
            if is_writable(folders[-1]):
                rehearsals.start_rehearsals(numba.config.CACHE_DIR, thread_count())
        name = self._file_name(signature, context.codegen())
        rehearsals.claim_or_wait(name)
        if compiled := self._load(folders[-1], signature, context):
            rehearsals.release(name)
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        name = self._file_name(signature, compiled.codegen)
        with suppress(Exception):
            if is_writable(folder := cache_folders()[-1]):
                remove_stale_files(folder)
                self._cache_file = IndexDataCacheFile(str(folder), name, None)
                self.flush()  # the index may be damaged
                super().save_overload(signature, compiled)
        rehearsals.release(name)

    def _load(self, folder: Path, signature: Any, context: Any) -> Any:
        with suppress(Exception):  # unpickling a damaged file can raise anything
            name = self._file_name(signature, context.codegen())
            self._cache_file = IndexDataCacheFile(str(folder), name, None)
            # Not `load_overload`, which first imports all that only compiling needs.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        return None

    def _file_name(self, signature: Any, codegen: Any) -> str:
        """Name the files after everything that the machine code depends on.

        Numba watches only the function's own source file, and pip leaves the cache behind on an
        upgrade. Numba also numbers its files, so two processes that save at once, for other types
        or processors, can pick the same one.
        """
        key = repr([sys.implementation.cache_tag, codegen.magic_tuple(), *map(str, signature)])
        return f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:12]}"


@functools.cache
def _say_that_compiling_starts() -> None:
    with suppress(AttributeError, OSError, ValueError):  # standard error may be missing or closed
        if sys.stderr.isatty():
            print("latticemrf: compiling for this machine, which is done once...", file=sys.stderr)


@functools.cache
def remove_stale_files(folder: Path) -> None:
    """Delete the code of sources that have since been edited or replaced."""
    # Each of the package's folders can hold some.
    for path in (PACKAGE if folder.parent == PACKAGE else folder).rglob("*.nb[ic]"):
        module = path.name.partition("-")[0]
        with suppress(OSError):
            # A newer file may be of sources that this process has not seen.
            if not path.name.startswith(_prefix(module)) and path.stat().st_mtime < IMPORT_TIME:
                path.unlink()


def _prefix(module: str) -> str:
    return f"{module}-{_source_digest(module)[:12]}"


@functools.cache
def _source_digest(module: str) -> str:
    """Hash a module and everything that it imports from this library, since that is inlined."""
    digests, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        if name not in digests:
            digests[name], imported = _read(name)
            waiting += imported
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


@functools.cache
def _read(module: str) -> tuple[str, list[str]]:
    """Return the hash of a module's source, and the names it imports, which may be modules."""
    stem = PACKAGE.parent.joinpath(*module.split("."))
    path = next(filter(Path.is_file, [stem.with_suffix(".py"), stem / "__init__.py"]), None)
    source, imported = path.read_text("utf-8") if path else "", []
    for parent, names in _IMPORT.findall(source):
        imported += [parent, *(f"{parent}.{name}" for name in re.findall(r"\b[a-z]\w*", names))]
    if path and path.stat().st_ctime > IMPORT_TIME:
        source += str(IMPORT_TIME)  # no other process may load what this one compiles
    return hashlib.sha256(source.encode()).hexdigest(), imported
