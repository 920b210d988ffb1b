"""The benchmark that counts what whole jobs ask of a GPU."""

import pytest

from samples.benchmarks import launch_counts

JOBS = {"denoise", "binarize", "extract_foreground", "segment", "photomontage", "refine", "sample"}


@pytest.mark.slow
@pytest.mark.usefixtures("emulated")
def test_every_job_is_counted():
    counts = launch_counts.count_jobs(32)
    assert counts.keys() == JOBS
    for found in counts.values():
        assert min(found[key] for key in ("launches", "waits", "input_bytes", "bytes_to_host")) > 0
    assert counts["binarize"]["input_bytes"] == 32 * 32
    assert counts["sample"]["launches"] <= 10
