"""The ``bench`` command."""

import json
from dataclasses import asdict, dataclass
from typing import Annotated

import typer

import latticemrf as lm
from latticemrf.backends.selection import Backend
from latticemrf.cli.info import describe
from latticemrf.cli.terminal import say, wants_progress
from latticemrf.cli.workloads import WORKLOADS, compare, seconds_a_sweep, small_answer
from latticemrf.grid.progress import progress_bar

# Each is large enough to keep its backend busy, and small enough to finish soon.
_DEFAULT_SIDES = {"cuda": 2048, "numba": 1024, "numpy": 256}


@dataclass(frozen=True)
class Measurement:
    """One solver on one backend. The fields are the keys of the JSON output."""

    solver: str
    backend: str
    size: int
    labels: int
    sites_per_second: float
    difference: float
    tolerance: float
    agrees: bool


def bench(
    size: Annotated[
        int | None,
        typer.Option(
            min=1, help="The side of the square grid.", show_default="to suit each backend"
        ),
    ] = None,
    labels: Annotated[
        int, typer.Option(min=2, max=256, help="The number of labels, except in binary Gibbs.")
    ] = 8,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Measure the solvers' throughput on each backend that works, and check that they agree."""
    backends = {name: describe(name) for name in lm.available_backends()}
    results = _measure(list(backends), size, labels)
    differing = [f"{row.solver} on {row.backend}" for row in results if not row.agrees]
    if as_json:
        report = {"version": lm.__version__, "backends": backends, "agree": not differing}
        print(json.dumps({**report, "results": [asdict(row) for row in results]}, indent=2))
    else:
        _print_table(results, backends)
        if not differing:
            say("The backends agree." if len(backends) > 1 else "No other backend to compare.")
    if differing:
        raise RuntimeError(f"the backends disagree: numpy differs from {', '.join(differing)}")


def _measure(names: list[str], size: int | None, n_labels: int) -> list[Measurement]:
    results = []
    with progress_bar("bench", len(WORKLOADS) * len(names), wants_progress()) as advance:
        for workload in WORKLOADS:
            reference = small_answer(workload, n_labels, Backend("numpy"))
            for backend in map(Backend, names):
                difference, tolerance = compare(
                    small_answer(workload, n_labels, backend), reference
                )
                side = size or _DEFAULT_SIDES[backend.name]
                mrf = workload.model(side, n_labels, backend)
                results.append(
                    Measurement(
                        solver=workload.name,
                        backend=backend.name,
                        size=side,
                        labels=mrf.n_labels,
                        sites_per_second=side**2 / seconds_a_sweep(workload, mrf, backend),
                        difference=difference,
                        tolerance=tolerance,
                        agrees=difference <= tolerance,
                    )
                )
                advance()
    return results


def _print_table(results: list[Measurement], backends: dict[str, str]) -> None:
    from rich.console import Console  # slow to import, and other commands do not need it
    from rich.table import Table

    table = Table("solver", "labels", title="Million site updates a second")
    sides = {row.backend: row.size for row in results}
    for name in backends:
        table.add_column(f"{name}\n{sides[name]}x{sides[name]}", justify="right")
    for workload in WORKLOADS:
        rows = [row for row in results if row.solver == workload.name]
        rates = [row.sites_per_second / 1e6 for row in rows]
        cells = [f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}" for rate in rates]
        table.add_row(workload.name, str(rows[0].labels), *cells)
    Console().print(table)
    for name, description in backends.items():
        say(f"{name}: {description}")
