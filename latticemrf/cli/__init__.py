"""The ``latticemrf`` command."""

from latticemrf.cli.app import main

__all__ = ["main"]
