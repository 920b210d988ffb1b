"""Plan the rows of a benchmark, and measure them."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from latticemrf.cli.bench import timing
from latticemrf.cli.bench.agreement import compare, small_answer
from latticemrf.cli.bench.engines import CUPY, NUMPY, Engine
from latticemrf.cli.bench.workloads import Workload

DEFAULT_LABELS = (8, 32)
_PYTHON_LOOP_SIDE = 64


@dataclass(frozen=True)
class Case:
    """One row, before it is measured."""

    workload: Workload
    engine: Engine
    side: int
    n_labels: int


@dataclass(frozen=True)
class Measurement:
    """One row. The fields are the keys of the JSON output."""

    solver: str
    backend: str
    size: int
    labels: int
    sweeps: int | None
    sites_per_second: float
    bytes_per_site: int | None
    share_of_copy: float | None
    seconds: float
    seconds_with_transfers: float | None
    difference: float
    tolerance: float
    agrees: bool


def plan(
    workloads: Sequence[Workload],
    engines: Sequence[Engine],
    sides: Sequence[int],
    label_counts: Sequence[int],
) -> Iterator[Case]:
    """Yield the cases in the order of the report. An empty sequence stands for its defaults."""
    for workload in workloads:
        counts = [2] if workload.is_binary else sorted(set(label_counts or DEFAULT_LABELS))
        for n_labels, engine in itertools.product(counts, engines):
            if workload.kernels_only and engine.uses_reference_steps:
                continue
            defaults = [side // workload.shrink for side in engine.sides]
            if workload.loops_in_python:
                defaults = [_PYTHON_LOOP_SIDE, *(() if engine in (CUPY, NUMPY) else defaults)]
            if not label_counts and n_labels != counts[0]:
                del defaults[1:]  # many labels on a large grid would outlast all the other cases
            for side in sorted(set(sides or defaults)):
                yield Case(workload, engine, side, n_labels)


def measure(cases: Sequence[Case], copy_rates: dict[str, float]) -> Iterator[Measurement]:
    """Check and time each case. `copy_rates` has the bytes per second of each engine's device."""
    # The cases of one workload and number of labels are adjacent.
    answer = functools.lru_cache(len(copy_rates) + 1)(small_answer)
    for case in cases:
        workload, engine, n_labels = case.workload, case.engine, case.n_labels
        reference = answer(workload, n_labels, NUMPY)
        difference, tolerance = compare(answer(workload, n_labels, engine), reference)
        with engine.activate():
            step, whole, with_transfers = _time(case)
        rate = math.prod(workload.shape(case.side)) / step
        n_bytes = workload.site_bytes(n_labels) if workload.site_bytes else None
        yield Measurement(
            solver=workload.name,
            backend=engine.name,
            size=case.side,
            labels=n_labels,
            sweeps=timing.CALL_SWEEPS if workload.site_bytes else None,
            sites_per_second=rate,
            bytes_per_site=n_bytes,
            share_of_copy=n_bytes and n_bytes * rate / copy_rates[engine.name],
            seconds=whole,
            seconds_with_transfers=with_transfers,
            difference=difference,
            tolerance=tolerance,
            agrees=difference <= tolerance,
        )


def _time(case: Case) -> tuple[float, float, float | None]:
    """Return the seconds for a sweep or a solve, for a whole call, and for one with transfers."""
    workload, backend = case.workload, case.engine.backend
    on_host = workload.costs(case.side, case.n_labels)
    resident = workload.model(case.side, backend.asarray(on_host))

    def run(n_sweeps: int = timing.CALL_SWEEPS) -> None:
        workload.solve(resident, n_sweeps, backend.name)

    if workload.site_bytes:
        step, whole = timing.time_sweeps(run, backend)
    else:
        step = whole = timing.best_seconds(run, backend)
    if backend.name != "cuda":
        return step, whole, None
    # A model on the host is copied over by the call, and every array of its result comes back.
    mrf = workload.model(case.side, on_host)
    call = functools.partial(workload.solve, mrf, timing.CALL_SWEEPS, backend.name)
    return step, whole, timing.best_seconds(call, backend, 1)
