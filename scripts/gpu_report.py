"""Test, sanitize and benchmark the CUDA backend within eight minutes, and write one report.

    python scripts/gpu_report.py [--output gpu-report.md] [--commit HASH] [--only GROUP]

It runs from a clone, which need not be installed, and fetches nothing. It needs Linux, CuPy,
pytest, hypothesis and CUDA's compute-sanitizer; torch, Dask and PyMaxflow are used if present.
So is pytest-xdist, without which the tests may be cut short, since they compile many kernels.
Each part's output is printed as it comes. A group that runs alone may take all the time.
The exit status is 0 if every part passed, 1 if any did not, and 2 if there is no GPU.
"""

import argparse
import os
import platform
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from threading import Event
from time import monotonic
from typing import IO

ROOT = Path(__file__).resolve().parents[1]
TOTAL_SECONDS = 465
PASSED = "passed"
GROUPS = ("tests", "sanitizer", "benchmarks")

_PACKAGES = ("cupy", "numpy", "numba", "scipy", "pymaxflow", "nvidia-cuda-nvrtc", "pytest")
_CHECK_SECONDS = 200
_KEPT_BYTES = 40_000
_PROBE = "import sys; from latticemrf.backends.selection import failure; sys.exit(failure('cuda'))"
_CARD = "--query-gpu=name,driver_version,memory.total,compute_cap,clocks.max.sm,power.limit"
# The tests that import a package which a GPU machine may lack.
_TESTS_THAT_NEED = {
    "imagecodecs": (
        "tests/io/test_images.py",
        "tests/cli/test_metadata.py",
        "tests/cli/test_montage.py",
        "tests/cli/test_segment.py",
    ),
    "nibabel": ("tests/io/test_volumes.py", "tests/cli/test_volumes.py"),
    "dask": ("tests/tiled", "tests/cli/test_stores.py"),
    "zarr": ("tests/tiled", "tests/cli/test_stores.py"),
}
_interrupted = Event()


@dataclass(frozen=True)
class Part:
    """A command, and the seconds that it may take."""

    title: str
    command: Sequence[str]
    limit: float


@dataclass(frozen=True)
class Result:
    """How a part ended, and what it printed."""

    part: Part
    status: str = "not run"
    seconds: float = 0.0
    output: str = ""


def python(*arguments: str) -> list[str]:
    return [sys.executable, *arguments]


def stages(only: str | None = None) -> list[list[Part]]:
    """List the parts. Those of one stage run together, so each timing has a stage to itself."""
    bench = python("-m", "latticemrf", "bench", "--backend")
    tests, sanitizers = [gpu_tests()], [sanitizer("memcheck"), sanitizer("racecheck")]
    benchmarks = [
        [Part("Targets", python("scripts/gpu_targets.py"), 90)],
        [Part("Benchmark", [*bench, "cuda"], 80)],
        # The slowest and least needed part takes whatever time is left.
        [Part("Benchmark of the reference steps", [*bench, "cupy"], TOTAL_SECONDS)],
    ]
    if only is None:
        return [tests + sanitizers, *benchmarks]
    chosen = dict(zip(GROUPS, ([tests], [sanitizers], benchmarks), strict=True))[only]
    return [[replace(part, limit=TOTAL_SECONDS) for part in stage] for stage in chosen]


def gpu_tests() -> Part:
    command = python("-m", "pytest", "--require-cuda", "-k", "cuda and not emulated", "-q", "tests")
    command += ["-p", "tests.short_of_time", "--tb=short"]
    command += ["-p", "no:cacheprovider", "--continue-on-collection-errors"]
    if find_spec("xdist"):  # tests are handed out singly, so that they start in order
        command += ["-n", str(min(8, os.cpu_count() or 1)), "--maxschedchunk=1"]
    missing = [package for package in _TESTS_THAT_NEED if not find_spec(package)]
    command += sorted({f"--ignore={path}" for name in missing for path in _TESTS_THAT_NEED[name]})
    title = f"Tests without {', '.join(missing)}" if missing else "Tests"
    return Part(title, command, _CHECK_SECONDS)


def sanitizer(tool: str) -> Part:
    homes = [*map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")), "/usr/local/cuda"]
    folders = [*os.get_exec_path(), *(f"{home}/bin" for home in homes if home)]
    program = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    options = ["--tool", tool, "--error-exitcode", "1", "--print-limit", "20"]
    options += ["--report-api-errors", "no"]  # CuPy raises those that it does not expect
    if tool == "racecheck":  # CuPy's own kernels are slow to check, and not ours to answer for
        options += ["--kernel-name-exclude", "kns=cupy_"]
    command = [program or "compute-sanitizer", *options, *python("scripts/launch_every_kernel.py")]
    return Part(f"compute-sanitizer, {tool}", command, _CHECK_SECONDS)


def run(part: Part, deadline: float, echo: bool = False) -> Result:
    """Run a part until it ends or its time does. Whatever it started is stopped with it."""
    start = monotonic()
    end = min(start + part.limit, deadline)
    if end <= start:
        return Result(part, "not run: no time was left")
    if not shutil.which(part.command[0]):
        return Result(part, f"missing: {part.command[0]} was not found")
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}
    # A file, since reading a pipe would wait for a process that is stuck in the driver.
    with tempfile.TemporaryFile() as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        try:
            process = subprocess.Popen(
                part.command, cwd=ROOT, env=environment, start_new_session=True, **streams
            )
        except OSError as error:
            return Result(part, f"could not start: {error}")
        n_printed = 0
        while (code := process.poll()) is None and monotonic() < end:
            n_printed += print_lines(part, log, n_printed) if echo else 0
            if _interrupted.wait(0.02):
                break
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGKILL)
            process.wait(1)
        if echo:
            print_lines(part, log, n_printed, ending=b"\n")
        status = {None: "cut short", 0: PASSED}.get(code, f"failed with status {code}")
        size, half = log.seek(0, os.SEEK_END), _KEPT_BYTES // 2
        log.seek(0)
        output = log.read(half)
        if size > 2 * half:
            output += f"\n[{size - 2 * half:,} bytes left out]\n".encode()
            log.seek(size - half)
        output += log.read(half)
    return Result(part, status, monotonic() - start, output.decode(errors="replace").rstrip())


def print_lines(part: Part, log: IO[bytes], start: int, ending: bytes = b"") -> int:
    """Print the whole lines that the log holds from `start` on, and return their size."""
    news = os.pread(log.fileno(), os.fstat(log.fileno()).st_size - start, start) + ending
    news = news[: news.rfind(b"\n") + 1]
    lines = filter(None, news.decode(errors="replace").splitlines())
    print("".join(f"[{part.title}] {line}\n" for line in lines), end="", flush=True)
    return len(news)


def gather_facts(commit: str | None, deadline: float) -> dict[str, str]:
    """Describe the card, its driver, the software and the commit."""

    def ask(*command: str) -> str:
        result = run(Part("", command, 5), deadline)
        if result.status != PASSED:
            return f"unknown ({command[0]}: {result.status})"
        return "; ".join(result.output.splitlines())

    versions = {
        f"{package.name} {package.version}"
        for package in distributions()
        if (package.name or "").lower().startswith(_PACKAGES)
    }
    describe = ("git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*")
    return {
        "Date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "Commit": commit or ask(*describe),
        "Card and driver": ask("nvidia-smi", _CARD, "--format=csv"),
        "Host": f"{platform.platform()}, {os.cpu_count()} cores",
        "Versions": ", ".join([f"Python {platform.python_version()}", *sorted(versions)]),
        "Sanitizer": ask(sanitizer("memcheck").command[0], "--version"),
    }


def render(facts: dict[str, str], results: Sequence[Result]) -> str:
    """Write the report in Markdown."""
    lines = ["# GPU report", "", *(f"- {name}: {value}" for name, value in facts.items()), ""]
    lines += ["| Part | Result | Seconds |", "|---|---|---|"]
    lines += [f"| {each.part.title} | {each.status} | {each.seconds:.0f} |" for each in results]
    for each in results:
        lines += ["", f"## {each.part.title}: {each.status}", ""]
        lines += ["````", f"$ {shlex.join(each.part.command)}", each.output, "````"]
    return "\n".join(lines) + "\n"


def main(arguments: Sequence[str] | None = None) -> int:
    deadline = monotonic() + TOTAL_SECONDS
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", "-o", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--commit", help="the commit to record, for a copy that has no .git")
    parser.add_argument("--only", choices=GROUPS, help="run one group of parts")
    options = parser.parse_args(arguments)

    probe = run(Part("GPU", python("-c", _PROBE), 40), deadline)
    if probe.status != PASSED:
        reason = probe.output.splitlines()[-1] if probe.output else probe.status
        print(f"No GPU works here, so there is no report. {reason}", file=sys.stderr)
        return 2
    facts, plan = gather_facts(options.commit, deadline), stages(options.only)
    results = {part.title: Result(part) for stage in plan for part in stage}

    def save() -> None:
        try:
            options.output.write_text(render(facts, list(results.values())), "utf-8")
        except OSError as error:
            sys.exit(f"cannot write {options.output}: {error.strerror}")

    save()  # and again after each part, so that even a run that is killed leaves a report
    for stage in plan:
        with ThreadPoolExecutor(len(stage)) as pool:
            for result in pool.map(partial(run, deadline=deadline, echo=True), stage):
                results[result.part.title] = result
                print(f"{result.part.title}: {result.status}, {result.seconds:.0f} s", flush=True)
                save()
        if _interrupted.is_set():
            break
    print(f"Wrote {options.output}")
    return int(any(result.status != PASSED for result in results.values()))


if __name__ == "__main__":
    # The parts have sessions of their own, so no signal would reach them.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: _interrupted.set())
    sys.exit(main())
