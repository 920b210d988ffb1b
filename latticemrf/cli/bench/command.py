"""The options of ``bench``, and its output."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, TypeVar

import typer

import latticemrf as lm
from latticemrf.backends import selection
from latticemrf.backends.progress import progress_bar
from latticemrf.cli.bench import table, timing
from latticemrf.cli.bench.engines import ENGINES, Engine
from latticemrf.cli.bench.jobs import JOBS
from latticemrf.cli.bench.measurement import Case, Measurement, measure, plan
from latticemrf.cli.bench.plot import draw, require_matplotlib
from latticemrf.cli.bench.workloads import WORKLOADS, Workload, require_room
from latticemrf.cli.options import OverwriteOption
from latticemrf.cli.output import Target, check_output, write_image
from latticemrf.cli.terminal import say, wants_progress
from latticemrf.io.raster import Raster

_Named = TypeVar("_Named", Engine, Workload)
_DEFAULT_PLOT = Path("latticemrf-bench.png")


def bench(
    size: Annotated[
        list[int] | None,
        typer.Option(
            min=1,
            help="The side of the square grid. May be repeated.",
            show_default="two to suit each backend",
        ),
    ] = None,
    labels: Annotated[
        list[int] | None,
        typer.Option(
            min=2,
            max=256,
            help="The number of labels, except in binary models. May be repeated.",
            show_default="8 and 32",
        ),
    ] = None,
    solver: Annotated[
        list[str] | None,
        typer.Option(help="A solver's name in the table. May be repeated.", show_default="all"),
    ] = None,
    backend: Annotated[
        list[str] | None,
        typer.Option(
            help="cuda, numba, numpy, or cupy: the reference steps on the GPU. May be repeated.",
            show_default="all that work",
        ),
    ] = None,
    plot: Annotated[bool, typer.Option("--plot", help="Also plot the results.")] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="The plot's file. Implies --plot.",
            show_default=str(_DEFAULT_PLOT),
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Measure solvers and image jobs on each backend that works, and check that they agree."""
    picture = Target(output) if output else Target(_DEFAULT_PLOT, overwrite) if plot else None
    if picture:
        require_matplotlib()
        check_output(picture)
    workloads, engines = _pick([*WORKLOADS, *JOBS], solver, "--solver"), _working_engines(backend)
    cases = list(plan(workloads, engines, size or (), labels or ()))
    if not cases:
        raise ValueError("there is nothing to measure: cuts and clusters have no cupy rows")
    for case in cases:
        require_room(case.side, case.n_labels)
    devices = {engine.backend.xp: engine.backend for engine in engines}
    rates = {xp: timing.copy_rate(device) for xp, device in devices.items()}
    copy_rates = {engine.name: rates[engine.backend.xp] for engine in engines}
    rows = (_print_json if as_json else _print_table)(cases, engines, copy_rates)
    if picture:
        write_image(picture, Raster(draw(rows)))
        if not as_json:
            say(f"Wrote {picture.path.absolute()}")
    if differing := dict.fromkeys(
        f"{row.solver} on {row.backend}" for row in rows if not row.agrees
    ):
        raise RuntimeError(f"the backends disagree: numpy differs from {', '.join(differing)}")


def _pick(choices: Sequence[_Named], names: list[str] | None, option: str) -> list[_Named]:
    def spelling(name: str) -> str:
        return name.lower().replace(" ", "-").replace("_", "-")

    known = {spelling(choice.name): choice for choice in choices}
    wanted = [spelling(name) for name in names or known]
    for name in names or ():
        if spelling(name) not in known:
            raise typer.BadParameter(
                f"{name!r} is not one of {', '.join(known)}", param_hint=option
            )
    return [choice for name, choice in known.items() if name in wanted]


def _working_engines(names: list[str] | None) -> list[Engine]:
    working = []
    for engine in _pick(ENGINES, names, "--backend"):
        if not (reason := selection.failure(engine.backend.name)):
            working.append(engine)
        elif names:
            raise RuntimeError(f"the {engine.name} backend is not available: {reason}")
    return working


def _print_table(
    cases: list[Case], engines: list[Engine], copy_rates: dict[str, float]
) -> list[Measurement]:
    for engine in engines:
        rate = copy_rates[engine.name] / 1e9
        say(f"{engine.name}: {engine.describe()}. A copy moves {rate:,.1f} GB/s.")
    say("")
    say(table.HEADER)
    rows = []
    for row in measure(cases, copy_rates):
        rows.append(row)
        say(table.line(row))
        sys.stdout.flush()  # a run that is cut short keeps its rows, also in a file
    say("")
    say(f"Where a share of the copy rate is given, a call is {timing.CALL_SWEEPS} sweeps.")
    say("In the other rows it is a whole solve.")
    if all(row.agrees for row in rows):
        alone = all(row.backend == "numpy" for row in rows)
        say("No other backend to compare." if alone else "The backends agree.")
    return rows


def _print_json(
    cases: list[Case], engines: list[Engine], copy_rates: dict[str, float]
) -> list[Measurement]:
    rows = []
    with progress_bar("bench", len(cases), wants_progress()) as advance:
        for row in measure(cases, copy_rates):
            rows.append(row)
            advance()
    report = {
        "version": lm.__version__,
        "backends": {engine.name: engine.describe() for engine in engines},
        "copy_bytes_per_second": copy_rates,
        "agree": all(row.agrees for row in rows),
        "results": [asdict(row) for row in rows],
    }
    print(json.dumps(report, indent=2))
    return rows
