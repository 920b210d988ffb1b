"""Imports run one way, and only `backends` imports CuPy or Numba."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import latticemrf

PACKAGE = Path(latticemrf.__file__).parent
# A part may import itself and the parts of later layers.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"io"},
    {"_saving", "_decoding"},
    {"tiled", "torch"},
    {"__init__", "_autograd"},
    {"imaging", "graphs"},
    {"grid", "chain", "boltzmann"},
    {"_picture", "_files"},
    {"backends"},
]
DEPTHS = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
OWNERS = {
    "cupy": {"backends"},
    "cupyx": {"backends"},
    "numba": {"backends"},
    "llvmlite": {"backends"},
    "dask": {"tiled", "cli"},
    "zarr": {"tiled", "cli"},
    "distributed": {"cli"},
    "typer": {"cli"},
}


def imports(source, package):
    """Yield the dotted names that a module imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def faults(path, source):
    part = path.parts[0].removesuffix(".py")
    for name in imports(source, ".".join(["latticemrf", *path.parts[:-1]])):
        top, other, *_ = *name.split("."), "__init__"
        if top == "latticemrf":
            other = other if other in DEPTHS else "__init__"
            if other != part and DEPTHS[other] <= DEPTHS[part]:
                yield f"{path} imports {name}"
        elif part not in OWNERS.get(top, {part}):
            yield f"{path} imports {name}"


def test_imports_run_one_way():
    files = {path.relative_to(PACKAGE): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}
    assert {path.parts[0].removesuffix(".py") for path in files} == DEPTHS.keys()
    assert [fault for file in files.items() for fault in faults(*file)] == []


@pytest.mark.parametrize(
    "source",
    [
        "from latticemrf.imaging.grey import to_grey",
        "from latticemrf import chain",
        "from .. import io",
        "import latticemrf as lm",
        "from latticemrf import GridMRF",
        "def step():\n    import numba.core",
    ],
)
def test_the_check_catches_a_wrong_import(source):
    assert list(faults(Path("grid/icm.py"), source))


@pytest.mark.parametrize("module", ["latticemrf", "latticemrf.graphs", "latticemrf.cli"])
def test_importing_loads_no_compiler_and_no_extra(module):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"cupy", "numba", "torch", "dask", "zarr", "matplotlib"} & set(loaded)
