"""Numba's cache on disk, made safe against upgrades, races and full disks."""

import functools
import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

_BACKENDS = Path(__file__).parents[1]
# Where compiled code takes its helpers and constants from.
_SOURCES = ("*.py", "numba/*.py", "reference/*.py")


class SafeCache(FunctionCache):  # type: ignore[misc]
    """A cache whose every fault is a miss. Numba calls it under its compiler's lock."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # Taken on import, since the files can change while the process runs.
        self._stamp, self._sources = self._impl.locator.get_source_stamp(), _source_digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._choose_files(signature, context.codegen())
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._choose_files(signature, compiled.codegen)
        with suppress(OSError):
            super().save_overload(signature, compiled)

    def _choose_files(self, signature: Any, codegen: Any) -> None:
        """Name the files after all that the machine code depends on.

        Numba watches only the function's own source file, and pip leaves the cache behind on an
        upgrade. Numba also numbers its files, so two processes that save at once, for other types
        or processors, can pick the same one.
        """
        key = repr([self._sources, codegen.magic_tuple(), *map(str, signature)])
        name = f"{self._impl.filename_base}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, self._stamp)


@functools.cache
def _source_digest() -> str:
    paths = sorted(path for pattern in _SOURCES for path in _BACKENDS.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
