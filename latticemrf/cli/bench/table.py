"""The lines of the table, which is printed as it is measured and so has fixed widths."""

from latticemrf.cli.bench.measurement import Measurement

_LINE = "{:<16}{:<7}{:>6}{:>7}{:>11}{:>9}{:>9}{:>15}"
HEADER = _LINE.format(
    "solver", "backend", "size", "labels", "M sites/s", "of copy", "call ms", "with transfers"
)


def line(row: Measurement) -> str:
    """Format one row."""
    share, moved = row.share_of_copy, row.seconds_with_transfers
    return _LINE.format(
        row.solver,
        row.backend,
        row.size,
        row.labels,
        _figure(row.sites_per_second / 1e6),
        "" if share is None else f"{share:.1%}",
        _figure(1e3 * row.seconds),
        "" if moved is None else _figure(1e3 * moved),
    ).rstrip()


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
