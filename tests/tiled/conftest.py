import dask
import pytest

from latticemrf.tiled import denoising


@pytest.fixture(autouse=True)
def _one_task_at_a_time():
    """The emulator is not made for threads. `test_cluster.py` has the real schedulers."""
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(autouse=True)
def _small_tiles(monkeypatch):
    """Without this, `denoise` would merge a small image's chunks into one tile."""
    monkeypatch.setattr(denoising, "_TILE_SIDES", {2: (256, 2048), 3: (16, 128)})
