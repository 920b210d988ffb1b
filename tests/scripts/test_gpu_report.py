"""The GPU report's runner, with small programs in place of its parts."""

import math
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the script needs Linux")


@pytest.fixture
def report(script, monkeypatch, tmp_path):
    module = script("gpu_report")
    monkeypatch.setattr(module, "_PROBE", "pass")
    monkeypatch.chdir(tmp_path)
    return module


def program(report, title, code, limit=60):
    return report.Part(title, report.python("-S", "-c", code), limit)


def test_with_no_gpu_it_says_so_and_runs_nothing(script, monkeypatch, tmp_path, capsys):
    report = script("gpu_report")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(report, "stages", pytest.fail)
    assert report.main(["-o", str(tmp_path / "report.md")]) == 2
    assert "It needs an NVIDIA GPU" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_every_way_to_end_is_in_the_one_report(report, monkeypatch, tmp_path):
    stages = [
        [program(report, "good", "print(6 * 7)"), program(report, "bad", "1 / 0")],
        [report.Part("absent", ["no-such-tool"], 60), program(report, "slow", "while 1: 0", 0.1)],
        [program(report, "loud", "print('first'.upper(), '.' * 10**6, 'last'.upper())")],
    ]
    monkeypatch.setattr(report, "stages", lambda: stages)
    assert report.main(["--commit", "abc123"]) == 1
    (path,) = tmp_path.iterdir()
    text = path.read_text()
    for words in (
        *("| good | passed", "\n42\n", "| bad | failed with status 1", "ZeroDivisionError"),
        *("| absent | missing", "| slow | cut short", "FIRST", "bytes left out", "LAST"),
        *("Commit: abc123", "Card and driver: ", "numpy "),
    ):
        assert words in text
    assert len(text) < 50_000


def test_the_total_limit_binds_whatever_the_parts_allow(report, monkeypatch, tmp_path):
    stages = [[program(report, name, "while 1: 0", math.inf)] for name in ("first", "second")]
    monkeypatch.setattr(report, "stages", lambda: stages)
    monkeypatch.setattr(report, "gather_facts", lambda *_: {})
    monkeypatch.setattr(report, "TOTAL_SECONDS", 2)
    assert report.main([]) == 1
    text = (tmp_path / "gpu-report.md").read_text()
    assert "| first | cut short" in text
    assert "| second | not run: no time was left" in text


def test_what_a_part_leaves_running_is_stopped(report, tmp_path):
    import fcntl

    lock = tmp_path / "lock"
    code = (
        f"import fcntl, os, time; file = open({str(lock)!r}, 'w');"
        "fcntl.flock(file, fcntl.LOCK_EX); os.fork() or (time.sleep(20), file.write('alive'))"
    )
    assert report.run(program(report, "forks", code), math.inf).status == "passed"
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # waits for the child to end
        assert file.read() == ""


def test_a_run_that_passes_exits_with_0_and_a_bad_output_stops_it(report, monkeypatch):
    monkeypatch.setattr(report, "stages", lambda: [[program(report, "good", "pass")]])
    assert report.main([]) == 0
    with pytest.raises(SystemExit, match="cannot write"):
        report.main(["-o", "nowhere/report.md"])


def test_each_real_part_gets_time_within_eight_minutes(report):
    *early, _ = report.stages()
    assert sum(max(part.limit for part in stage) for stage in early) + 60 < report.TOTAL_SECONDS
    assert report.TOTAL_SECONDS < 8 * 60
    for part in (part for stage in early for part in stage):
        scripts = [word for word in part.command if word.startswith("scripts/")]
        assert all((report.ROOT / name).is_file() for name in scripts)


def test_tests_that_need_a_missing_package_are_left_out_by_name(report, monkeypatch):
    monkeypatch.setattr(report, "find_spec", lambda name: None)
    part = report.gpu_tests()
    assert "imagecodecs" in part.title
    assert {"--require-cuda", "--ignore=tests/test_io.py", "--ignore=tests/tiled"} <= set(
        part.command
    )
    assert not any("tests/backends" in word for word in part.command)
