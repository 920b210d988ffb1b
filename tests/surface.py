"""List the public names, signatures and flags, one a line.

After adding to them, run ``python -m tests.surface > tests/surface.txt``.
"""

import dataclasses
import importlib
import inspect

import typer

from latticemrf.cli.app import app

MODULES = ["", ".boltzmann", ".chain", ".graphs", ".grid.learning", ".io", ".tiled", ".torch"]


def signature(function):
    parameters = [
        parameter.replace(
            annotation=parameter.empty,
            default=Name(parameter.default.__name__)
            if inspect.isfunction(parameter.default)
            else parameter.default,
        )
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self" and not parameter.name.startswith("_")
    ]
    return str(inspect.Signature(parameters))


class Name(str):
    __repr__ = str.__str__


def members(cls):
    """Yield the public members that this package gave a class."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("latticemrf.")]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    # scikit-learn adds the setters of metadata requests, which vary with its version.
    for name in sorted(names):
        if not name.startswith("_") and not name.endswith("_request"):
            value = getattr(cls, name, None)
            yield name + (signature(value) if callable(value) else "")


def of_module(name):
    module = importlib.import_module(name)
    for public in sorted(module.__all__):
        value = getattr(module, public)
        yield f"{name}.{public}{signature(value) if callable(value) else ''}"
        if inspect.isclass(value):
            yield from (f"{name}.{public}.{member}" for member in members(value))


def of_command_line():
    program = typer.main.get_command(app)
    for words, command in {"": program, **program.commands}.items():
        yield f"$ {words}".strip()
        for parameter in command.params:
            spellings = " ".join([*parameter.opts, *parameter.secondary_opts])
            default = getattr(parameter.default, "value", parameter.default)
            need = "required" if parameter.required else f"default {default}"
            yield f"$ {words} {spellings}: {need}".replace("  ", " ")


if __name__ == "__main__":
    for module in MODULES:
        print(*of_module("latticemrf" + module), sep="\n")
    print(*of_command_line(), sep="\n")
