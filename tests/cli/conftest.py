"""Run the command line in this process, in an empty folder."""

from types import SimpleNamespace

import pytest

from latticemrf.cli import main


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(arguments)
        out, err = capfd.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
